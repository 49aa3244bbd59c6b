"""Everything that is generated: CRDs, manifests, scaffolds and imported models."""
