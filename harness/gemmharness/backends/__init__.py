"""Memory, guards and the oracle on each kind of device."""
