"""Money moves once, whatever dies. Being a package lets these modules share one stack, and stop it afterwards."""
