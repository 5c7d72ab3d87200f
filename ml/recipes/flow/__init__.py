"""Image generation: flow matching with a time for each patch (Schusterbauer et al. 2026)."""
