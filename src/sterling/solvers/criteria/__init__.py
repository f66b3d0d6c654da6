"""The criteria. Each turns a method's values into an answer with a proof."""
