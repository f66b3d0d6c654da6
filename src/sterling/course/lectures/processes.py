"""Lecture 2: Markov reward and decision processes, and their extensions."""

import numpy as np

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example("The student's day", r"v = R + \gamma P v", source="Silver, lecture 2")
def student_reward_process(show: Show) -> None:
    """A student drifts between three classes, Facebook and the pub, until sleep. Nothing is chosen,
    so the values solve a system of linear equations.

    With γ = 0 a state is worth its own reward. As γ grows, the hours that will be lost to Facebook
    weigh more and more on the first class, which leads there half the time.
    """
    values = {}
    for discount in (0, 0.9, 1):
        day = sl.problems.student_mrp(discount)
        values[discount] = sl.solve(day, "direct").values[:6]

    groups = {f"γ = {discount}": own for discount, own in values.items()}
    show.figure(draw.bars(("The student's values", "State", "Value"), day.states[:6], groups))
    known = [-5.012729, 0.942655, 4.087021, 10, 1.908392, -7.637608]
    show.near("Values at γ = 0.9", values[0.9], known)
    show.near(
        "Values at γ = 1", values[1], [-12.543210, 1.456790, 4.320988, 10, 0.802469, -22.54321]
    )


@example(
    "The student decides",
    r"q_*(s, a) = R(s, a) + \gamma \sum_{s'} P(s' \mid s, a)\, \max_{a'} q_*(s', a')",
    source="Silver, lecture 2",
)
def student_decision_process(show: Show) -> None:
    """Now the student chooses what to do in each state. Choosing at random makes the first class
    worth less than nothing. The best policy studies all the way, and earns 6.
    """
    student = sl.problems.student()
    drifting = sl.evaluate("random", student)
    best = sl.solve(student)
    pub = best.q[student.states.index("C3"), student.actions.index("pub")]

    groups = {"random policy": drifting.values[:4], "optimal policy": best.values[:4]}
    show.figure(draw.bars(("The student's choices", "State", "Value"), student.states[:4], groups))
    show.near("Random policy", drifting.values[:4], [-1.307692, 2.692308, 7.384615, -2.307692])
    show.near("Optimal policy", best.values[:4], [6, 8, 10, 6])
    show.near("Going to the pub from the third class", pub, 9.4)
    show.correction("The slides give the pub 8.4, which leaves out its own reward of 1.")


@example(
    "A tiger behind a door",
    r"b'(s') \propto O(o \mid s', a) \sum_s P(s' \mid s, a)\, b(s)",
    source="Kaelbling, Littman and Cassandra 1998",
)
def tiger(show: Show) -> None:
    """One door hides a tiger, which costs 100, and the other a prize of 10. Listening costs 1, and
    is right 85% of the time. The state is hidden, but the belief about it is a Markov state.

    The value is convex in the belief, since knowing more never hurts. The best policy listens until
    one side is ahead by two reports, and then opens the other door.
    """
    doors = sl.problems.tiger()
    best = sl.solve(doors, tolerance=1e-6)
    beliefs = [doors.start]
    for _ in range(2):
        beliefs.append(doors.update(beliefs[-1], "listen", "hear-left"))

    show.near("Belief after 0, 1 and 2 reports", [b[0] for b in beliefs], [0.5, 0.85, 0.969799])
    known = [19.371368, 21.443546, 25.080652]
    show.near("Their values", [best.value(b) for b in beliefs], known, 1e-5)
    show.same("Their actions", list(map(best.policy, beliefs)), ["listen", "listen", "open-right"])
    left = np.linspace(0, 1, 101)
    solutions = [sl.solve(doors.replace(start=[p, 1 - p])) for p in left]
    values = np.array([solution.start_value for solution in solutions])
    actions = np.array([own.policy([p, 1 - p]) for own, p in zip(solutions, left, strict=True)])
    pieces = {action: np.where(actions == action, values, np.nan) for action in doors.actions}
    names = "The value of a belief", "Belief that the tiger is on the left", "Value"
    show.figure(draw.lines(names, left, pieces, {"": values}))


@example(
    "Steering a cart",
    r"v_*(x) = -x^\top P x, \qquad u = -K x",
    r"K = \gamma\, (R + \gamma B^\top P B)^{-1} B^\top P A",
    source="The linear-quadratic regulator",
)
def regulator(show: Show) -> None:
    """A cart has a position and a speed, and is pushed by a force. Each step costs the squares of
    all three. There are infinitely many states and actions, yet the answer has a closed form: the
    value is quadratic, and the best force is linear in the state.
    """
    A, B = np.array([[1, 1], [0, 1]]), np.array([[0], [1]])
    best = sl.solve(sl.LinearQuadratic(A, B, Q=1, R=1, discount=0.9))
    path = [np.array([10.0, 0.0])]
    for _ in range(8):
        path.append(A @ path[-1] + B @ best.policy(path[-1]))

    show.near("The gains K", best.K.ravel(), [0.388182, 1.181735])
    show.near("The matrix P", best.P.ravel(), [2.701036, 2.089218, 2.089218, 4.270953])
    position, speed = np.transpose(path)
    traces = {"position": position, "speed": speed, "force": -(best.K @ np.transpose(path))[0]}
    show.figure(
        draw.lines(("Bringing the cart home", "Step", "State and action"), range(9), traces)
    )


@example(
    "Admitting customers",
    r"g + h(s) = \max_a \left[R(s, a) + \sum_{s'} P(s' \mid s, a)\, h(s')\right]",
    source="Sutton and Barto, example 10.2",
)
def average_reward(show: Show) -> None:
    """Ten servers take customers who pay 1, 2, 4 or 8, and a busy server comes free with chance
    0.06 a step. The queue never ends and nothing is discounted, so the aim is the gain g: the
    average reward a step. It pays to turn cheap customers away while servers are scarce.
    """
    queue = sl.problems.access_control()
    best = sl.solve(queue, criterion="average")
    eager = sl.evaluate(lambda _: "accept", queue, criterion="average")

    show.near("The best gain", best.start_value, 2.747642)
    show.near("The gain of accepting everyone", eager.value, 2.181413)
    free, accept, reject = range(1, 11), *map(queue.actions.index, ("accept", "reject"))
    margin = dict(zip(queue.states, best.q[:, accept] - best.q[:, reject], strict=True))
    margins = {f"pays {pay}": [margin[n, pay] for n in free] for pay in (1, 2, 4, 8)}
    show.same("Free servers needed to accept a 2", min(n for n in free if margin[n, 2] > 0), 4)
    names = "Who is worth a server", "Free servers", "Accepting, less rejecting"
    show.figure(draw.lines(names, free, margins, {"break-even": 0}))
