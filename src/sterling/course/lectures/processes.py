"""Lecture 2: Markov reward and decision processes, and their extensions."""

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    2,
    "Markov decision processes",
    question="How do we write down a problem of decisions, so that it can be solved?",
    answer="""
    We choose a state that holds all that matters about the past. The value of a state is then its
    reward plus the discounted value of where it leads. That one idea, the Bellman equation, is
    behind nearly every method of the course.
    """,
    terms={
        "Markov state": "A state from which the future does not depend on how it was reached.",
        "Transition, P": "P(s′ | s, a) is the probability of reaching s′ from s by action a.",
        "Reward, R(s, a)": "The mean reward for taking action a in state s.",
        "Episode": "The steps from a start to a *terminal* state, where the process ends.",
        "MRP": "A Markov reward process: states, transitions and rewards, with nothing to choose.",
        "MDP": "A Markov decision process: the same, with a choice of action in each state.",
        "Action value, q(s, a)": "The mean return after taking action a in state s.",
        "POMDP": "A partially observable MDP, in which the agent sees only clues to the state.",
    },
)

day = lecture.example(
    "student-reward-process",
    "The student's day",
    methods="Markov reward processes",
    source="Silver, lecture 2",
)
day.text("""
    A student drifts through three classes, C1, C2 and C3, toward passing the course. Facebook and
    the pub get in the way, and the day ends in sleep. The student decides nothing: each step is a
    throw of the dice. Leaving a state pays the reward R that is written in it.
""")


@day.demo()
def the_day() -> None:
    """Each arrow has its probability. Notice the loop on Facebook: once there, the student stays
    nine times in ten, and loses 1 each time.
    """
    day = sl.problems.student_mrp()
    for seed in range(3):
        print("A day begins:", *day.chain.sample(8, seed=seed))
    places = {"Facebook": (0, 1), "Sleep": (1.5, 1), "C1": (0, 0), "C2": (1, 0), "Pass": (2, 0)}
    places |= {"Pub": (0.5, -1), "C3": (1.5, -1)}
    day.plot(positions=places).show()


day.text("""
    With the values in a vector v, the rewards in R and the transitions in a matrix P, the Bellman
    equation is a system of linear equations. One call solves it exactly.
""")
day.equation(
    "The Bellman equation of a reward process",
    r"v = R + \gamma P v",
    "The vector v equals R plus gamma times the matrix P times v.",
)


@day.demo(Slider("discount", "Discount γ", [0, 0.5, 0.7, 0.9, 0.99, 1]))
def values_of_the_day(checks: Checks, discount: float = 0.9) -> None:
    """At γ = 0 each state's value v is its own reward. As γ grows, the hours that will be lost to
    Facebook weigh more and more on C1, which leads there half the time. Try the equation on C3: its
    value is −2, plus γ times 0.6 of Pass's value and 0.4 of the pub's.
    """
    day = sl.problems.student_mrp(discount)
    solution = sl.solve(day, "direct")
    print(f"A day that starts in C1 is worth {solution.start_value:.2f}")
    places = {"Facebook": (0, 1), "Sleep": (1.5, 1), "C1": (0, 0), "C2": (1, 0), "Pass": (2, 0)}
    places |= {"Pub": (0.5, -1), "C3": (1.5, -1)}
    day.plot(values=solution.values, positions=places).show()

    # Known results.
    known = {
        0.9: [-5.012729, 0.942655, 4.087021, 10, 1.908392, -7.637608],
        1: [-12.543210, 1.456790, 4.320988, 10, 0.802469, -22.54321],
    }
    if discount in known:
        by_state = dict(zip(day.states[:6], known[discount], strict=True))
        checks.near(f"Values at γ = {discount}", solution.values[:6], by_state)


student = lecture.example(
    "student-decision-process",
    "The student decides",
    methods="Markov decision processes",
    source="Silver, lecture 2",
)
student.text("""
    Now the student chooses what to do in each state, and rewards belong to actions. FB stands for
    Facebook. Only the pub still involves chance: it sends the student back to any of the classes.
""")
student.equation(
    "The Bellman optimality equation",
    r"q_*(s, a) = R(s, a) + \gamma \sum_{s'} P(s' \mid s, a)\, \max_{a'} q_*(s', a')",
    "q star of s and a is the reward, plus gamma times the sum over next states s prime of their "
    "probability times the largest q star in s prime.",
)


@student.demo(Slider("discount", "Discount γ", [0.1, 0.3, 0.5, 0.7, 0.9, 1]))
def best_choices(checks: Checks, discount: float = 1) -> None:
    """The blue arrows are the optimal policy, and v is each state's optimal value. With γ = 1 the
    student studies all the way, which earns −2 − 2 + 10 = 6. With a small γ, the 10 at the end is
    too far off to matter, and the student takes whatever hurts least today.
    """
    student = sl.problems.student(discount)
    best = sl.solve(student)
    drifting = sl.evaluate("random", student)
    print(f"From C1, choosing at random is worth {drifting.value:.2f}")
    print(f"The optimal policy is worth {best.start_value:.2f}")
    places = {"FB": (0, 1), "C1": (0, 0), "C2": (1.5, 0), "C3": (0.4, -1.4), "Sleep": (2.1, -1.4)}
    policies = {"the optimal policy": best.policy}
    student.plot(policies=policies, values=best.values, positions=places).show()

    # Known results.
    if discount == 1:
        known = {"C1": -1.307692, "C2": 2.692308, "C3": 7.384615, "FB": -2.307692}
        checks.near("Values of the random policy at γ = 1", drifting.values[:4], known)
        optimal = {"C1": 6, "C2": 8, "C3": 10, "FB": 6}
        checks.near("Optimal values at γ = 1", best.values[:4], optimal)
        pub = best.q[student.states.index("C3"), student.actions.index("pub")]
        checks.near("The action value of the pub, from C3", pub, 9.4)


student.correction("""
    The slides give the pub the action value 8.4, which leaves out its own reward of 1. It is 9.4.
""")

tiger = lecture.example(
    "tiger",
    "A tiger behind a door",
    methods="Hidden states and beliefs",
    source="Kaelbling, Littman and Cassandra 1998",
)
tiger.text("""
    You face two doors. Opening the one that hides a tiger costs 100, and opening the other pays 10.
    Then the tiger is hidden afresh, and γ is 0.95. You may also listen, which costs 1 and usually
    tells you the right side.

    The true state is hidden, but your *belief* b, the probability that you give to each side, is a
    Markov state. After each observation o, Bayes's rule updates it. O is the probability of that
    observation.
""")
tiger.equation(
    "The belief after an action and an observation",
    r"b'(s') \propto O(o \mid s', a) \sum_s P(s' \mid s, a)\, b(s)",
    "The new belief in s prime is proportional to the probability of the observation there, times "
    "the sum over states s of the transition probability times the old belief in s.",
)


@tiger.demo(Slider("accuracy", "Accuracy of listening", [0.7, 0.8, 0.85, 0.9, 0.95]))
def beliefs(checks: Checks, accuracy: float = 0.85) -> None:
    """The thick curve is the optimal value of each belief, colored by the action to take. It is
    lowest in the middle, where you know least. Each thin line, called an alpha vector, is the value
    of one plan. At 85% accuracy you listen until one side leads by two reports, and then open the
    other.
    """
    doors = sl.problems.tiger(accuracy)
    best = sl.solve(doors, tolerance=1e-6)
    beliefs = [doors.start]
    for _ in range(2):
        beliefs.append(doors.update(beliefs[-1], "listen", "hear-left"))
    for reports, belief in enumerate(beliefs):
        print(f"Left leads by {reports}: the belief is {belief[0]:.3f}, so", best.policy(belief))
    best.plot_values().show()

    # Known results.
    if accuracy == 0.85:
        cases = ["no report", "one report", "two reports"]
        known = dict(zip(cases, [0.5, 0.85, 0.969799], strict=True))
        checks.near("Belief that the tiger is on the left", [b[0] for b in beliefs], known)
        known = dict(zip(cases, [19.371368, 21.443546, 25.080652], strict=True))
        checks.near("The value of that belief", [best.value(b) for b in beliefs], known, 1e-5)
        actions = dict(zip(cases, ["listen", "listen", "open-right"], strict=True))
        checks.same("The best action", map(best.policy, beliefs), actions)


cart = lecture.example(
    "regulator",
    "Steering a cart",
    methods="Continuous states (LQR)",
    source="The linear-quadratic regulator",
)
cart.text("""
    A cart stands 10 meters from home. Its state x is its position and its speed, and the action u
    is a force. At each step, the speed is added to the position and the force to the speed. With
    two matrices, the next state is Ax + Bu. Each step costs the square of the position, plus the
    square of the speed, plus R times the square of the force, and γ is 0.9. In the code, Q is the
    weight of the first two costs.

    There are infinitely many states and actions, yet the answer has a closed form, called the
    linear-quadratic regulator (LQR). The value is a quadratic function of the state, with the
    coefficients P, and the best force is a weighted sum of the state, with the weights K. The
    Bellman equation becomes an equation for P, called the Riccati equation, which Sterling solves.
""")
cart.equation(
    "The optimal value is quadratic, and the best force is linear",
    r"v_*(x) = -x^\top P x, \qquad u = -K x",
    "v star of x is minus x transposed P x, and u is minus K x.",
)
cart.equation(
    "The weights K follow from P",
    r"K = \gamma\, (R + \gamma B^\top P B)^{-1} B^\top P A",
    "K is gamma times the inverse of R plus gamma B transposed P B, times B transposed P A.",
)


@cart.demo(Slider("force_cost", "Cost of force R", [0.1, 1, 10, 100]))
def steering(checks: Checks, force_cost: float = 1) -> None:
    """The best policy first pushes toward home, and then brakes. The dearer the force, the more
    gently it pushes, and the later the cart arrives.
    """
    A, B = np.array([[1, 1], [0, 1]]), np.array([[0], [1]])
    best = sl.solve(sl.LinearQuadratic(A, B, Q=1, R=force_cost, discount=0.9))
    print("The weights K, on the position and the speed:", best.K[0].round(3))
    states = [np.array([10.0, 0.0])]
    for _ in range(15):
        states.append(A @ states[-1] + B @ best.policy(states[-1]))

    plt.plot(states, "o-", label=["position", "speed"])
    plt.plot([best.policy(state) for state in states], "s--", label="force")
    plt.title("Bringing the cart home")
    plt.xlabel("Step")
    plt.ylabel("State and action")
    plt.ylim(-6, 11)
    plt.legend()
    plt.show()

    # Known results.
    if force_cost == 1:
        checks.near(
            "The weight K at R = 1", best.K, {"on position": 0.388182, "on speed": 1.181735}
        )
        known = {"P₁₁": 2.701036, "P₁₂": 2.089218, "P₂₁": 2.089218, "P₂₂": 4.270953}
        checks.near("The matrix P at R = 1", best.P, known)


queue = lecture.example(
    "average-reward",
    "Admitting customers",
    methods="Average reward",
    source="Sutton and Barto, example 10.2",
)
queue.text("""
    Customers wait in an endless line for one of ten servers. At each step, the first in line offers
    to pay 1, 2, 4 or 8, and you accept or reject the offer. A busy server comes free with
    probability 0.06 at each step. The state is the number of free servers, and the offer.

    Nothing ends and nothing is discounted, so the aim is the *gain* g, which is the average reward
    per step. The *relative value* h(s) says how much better than average it is to start in state s.
""")
queue.equation(
    "The Bellman equation for the average reward",
    r"g + h(s) = \max_a \left[R(s, a) + \sum_{s'} P(s' \mid s, a)\, h(s')\right]",
    "g plus h of s is the maximum, over actions, of the reward plus the mean of h in the next "
    "state.",
)


@queue.demo()
def admitting(checks: Checks) -> None:
    """Above the dashed line, it pays to accept. An offer of 1 is never worth a server, because a
    better one may come while that server is busy. An offer of 2 is worth it only when at least four
    servers are free.
    """
    queue = sl.problems.access_control()
    best = sl.solve(queue, criterion="average")
    eager = sl.evaluate(lambda state: "accept", queue, criterion="average")
    print(f"The best gain is {best.start_value:.3f}. Accepting everyone gains {eager.value:.3f}")

    accept, reject = queue.actions.index("accept"), queue.actions.index("reject")
    advantage = dict(zip(queue.states, best.q[:, accept] - best.q[:, reject], strict=True))
    servers = range(1, 11)
    plt.figure(layout="constrained")
    for offer in (8, 4, 2, 1):
        plt.plot(servers, [advantage[free, offer] for free in servers], "o-", label=f"pays {offer}")
    plt.axhline(0, color="gray", linestyle="--", zorder=1)
    plt.title("Who is worth a server?")
    plt.xlabel("Free servers")
    plt.ylabel("Value of accepting, less rejecting")
    plt.figlegend(loc="outside lower center", ncols=4)
    plt.show()

    # Known results.
    checks.near("The best gain", best.start_value, 2.747642)
    checks.near("The gain of accepting everyone", eager.value, 2.181413)
    needed = min(free for free in servers if advantage[free, 2] > 0)
    checks.same("Free servers needed to accept an offer of 2", needed, 4)
