"""Each feature through each interface, on small and large inputs that no threshold was set on."""
