"""The verbs. Each checks and converts its arguments, and calls the packages below."""
