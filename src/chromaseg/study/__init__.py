"""Many runs from one TOML file: plan them, run them, compare them."""
