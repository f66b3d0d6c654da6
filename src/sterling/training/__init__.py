"""An agent at work on a problem: its task, its learner and its checkpoints."""
