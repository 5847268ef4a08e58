"""A Camtrap DP 1.0.2 package. `package.write_camtrap_dp` writes it."""
