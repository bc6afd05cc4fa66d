"""What a run learns from. Each objective gives every training picture a target, and adds a term to the loss."""
