"""What users do with histowarp. Components are looked up by name."""
