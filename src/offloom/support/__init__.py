"""What every layer shares: source spans, diagnostics, settings, the call boundary."""
