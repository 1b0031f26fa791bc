"""An Active Appearance Model: `training.train` makes one as numeric arrays, and `model.AAM` fits it to faces."""
