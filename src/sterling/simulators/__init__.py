"""Models, Gymnasium envs and live systems behind one protocol."""
