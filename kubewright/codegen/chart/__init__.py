"""A project's Helm chart.

The templates in `templates/chart` are the same for every project, and read what differs from the chart's
`project.yaml`. That file, the CRDs and the default values come from the code that also writes `config/`.
"""
