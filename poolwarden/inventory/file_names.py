"""Names that give a file its meaning. Apart, so that asking loads no parser."""

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
