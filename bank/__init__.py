"""Items: response models, bank files, calibration, item state and its stores, monitoring."""
