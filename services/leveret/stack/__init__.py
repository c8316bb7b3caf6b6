"""Federation kits, local servers and embedded mode."""
