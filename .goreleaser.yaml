# Archives of the command, for people without Go: goreleaser release --snapshot --clean
version: 2
project_name: evenkeel

builds:
  - main: ./cmd/evenkeel
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true] # --version takes the commit from Go's own stamp
    ldflags: ["-s -w -X main.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [LICENSE, README.md, CHANGELOG.md, docs/*, deploy/*.yaml, deploy/gateways/*]

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ .Version }}-snapshot"

# Publishing is left to whoever hosts the repository.
release:
  disable: true
changelog:
  disable: true
