"""The camera's rotation, from its inertial sensors."""
