"""From a formula over a geometry to a whole kernel."""
