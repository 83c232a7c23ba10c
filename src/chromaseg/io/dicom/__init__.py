"""DICOM: headers become frames, frames become series, and a series becomes a volume."""
