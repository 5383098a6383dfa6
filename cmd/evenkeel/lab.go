package main

import (
	"github.com/spf13/cobra"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/command"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/scenario"
)

func newLabCommand() *cobra.Command { return command.New("evenkeel lab", scenario.All()) }
