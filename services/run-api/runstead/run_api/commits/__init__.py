"""What workers write. Many runs' commits share one transaction and one statement."""
