"""How good Sterling's answers are."""
