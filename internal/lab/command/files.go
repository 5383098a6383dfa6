package command

import "evenkeel.example/evenkeel/internal/lab/report"

func (f *flags) writeFiles(*report.Report) error { return nil }
