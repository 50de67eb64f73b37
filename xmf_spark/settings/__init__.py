"""Every setting, documented where it is declared."""
