"""The name by which pod specs in users' clusters run `programs.whisk`. Changing it would restart them."""
