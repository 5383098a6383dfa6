package consumer

import (
	"bytes"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

var release = module.Version{Path: modulePath, Version: "v0.1.0"}

// shell runs commands in a directory, with additions to the environment.
type shell struct {
	*testing.T
	dir string
	env []string
}

func (s shell) run(program string, args ...string) string {
	s.Helper()
	var errs bytes.Buffer
	cmd := exec.CommandContext(s.Context(), program, args...)
	// Under a git hook, GIT_DIR and its like name the checkout's repository.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(inherited, s.env...), &errs
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s: %v\n%s%s", cmd, err, out, &errs)
	}
	return strings.TrimSpace(string(out))
}

func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

// publish puts the library's module in a directory that GOPROXY can name.
func publish(t *testing.T) string {
	proxy := t.TempDir()
	base := filepath.Join(proxy, modulePath, "@v", release.Version)
	check(t, os.MkdirAll(filepath.Dir(base), 0o700))
	var zipped bytes.Buffer
	check(t, zip.CreateFromDir(&zipped, release, checkout))
	goMod, err := os.ReadFile(filepath.Join(checkout, "go.mod"))
	check(t, err)
	for suffix, content := range map[string][]byte{".zip": zipped.Bytes(), ".mod": goMod, ".info": []byte(`{"Version":"` + release.Version + `"}`)} {
		check(t, os.WriteFile(base+suffix, content, 0o600))
	}
	return proxy
}

// buildProgram makes a user's module, adds ours to it, and runs it.
func buildProgram(sh shell, add func()) {
	check(sh.T, os.CopyFS(sh.dir, os.DirFS("testdata/program")))
	sh.run("go", "mod", "init", "user.example/program")
	add()
	sh.run("go", "build", "-o", "program.exe")
	if got := sh.run(filepath.Join(sh.dir, "program.exe")); got != "404 1" {
		sh.Errorf("the program printed %q", got)
	}
	for line := range strings.Lines(sh.run("go", "version", "-m", "program.exe")) {
		if f := strings.Fields(line); len(f) > 1 && f[0] == "dep" && f[1] != modulePath && !strings.HasPrefix(f[1], "golang.org/x/") {
			sh.Errorf("the program links %s", f[1])
		}
	}
}

func TestOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	// After this, every dependency comes from the module cache.
	here := shell{t, checkout, []string{"GOWORK=off"}}
	here.run("go", "mod", "download")
	shell{t, checkout, []string{"GOWORK="}}.run("go", "list", "-deps", "./cmd/evenkeel")
	cached := fileURL(filepath.Join(here.run("go", "env", "GOMODCACHE"), "cache", "download"))
	offline := func(more ...string) []string {
		return append([]string{"GOPROXY=" + cached, "GONOPROXY=none", "GOSUMDB=off", "GOWORK=off", "GOFLAGS=-modcacherw -buildvcs=false"}, more...)
	}
	proxy := publish(t)

	t.Run("module zip", func(t *testing.T) {
		// It has a cache of its own, so that this made-up release stays out of the real one.
		sh := shell{t, t.TempDir(), offline("GOPROXY="+fileURL(proxy)+","+cached, "GOMODCACHE="+t.TempDir())}
		buildProgram(sh, func() {
			sh.run("go", "get", release.String())
			sh.run("go", "mod", "tidy")
		})
	})

	// This is what those who vendor or audit the module run. The zip has neither
	// the command nor the other modules that go.work names.
	t.Run("tests in the zip", func(t *testing.T) {
		sh := shell{t, t.TempDir(), offline()}
		check(t, zip.Unzip(sh.dir, release, filepath.Join(proxy, modulePath, "@v", release.Version+".zip")))
		sh.run("go", "test", "-run", "^(TestImportRules|Example)", ".")
	})

	t.Run("git URL", func(t *testing.T) {
		git, origin, clone := peer.Need(t, "git"), t.TempDir(), t.TempDir()
		files, err := filepath.Abs(checkout)
		check(t, err)
		sh := shell{t, origin, offline("GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")}
		sh.run(git, "init", "-q")
		sh.run(git, "--work-tree", files, "add", "--all")
		sh.run(git, "-c", "user.name=test", "-c", "user.email=test@user.example", "commit", "-qm", "Release")
		sh.run(git, "clone", "-q", fileURL(origin), clone)

		sh.dir = t.TempDir()
		buildProgram(sh, func() {
			sh.run("go", "mod", "edit", "-require", modulePath+"@v0.0.0", "-replace", modulePath+"="+clone)
			sh.run("go", "mod", "tidy")
		})

		bin := t.TempDir()
		// An empty GOWORK lets the clone's go.work apply, as it does for a user.
		sh.env = append(sh.env, "GOBIN="+bin, "GOWORK=")
		sh.run("go", "-C", clone, "install", "./cmd/evenkeel")
		check(t, os.RemoveAll(clone))
		sh.dir = t.TempDir()
		out := sh.run(filepath.Join(bin, "evenkeel"), "lab", "--capacity", "200", "--duration", "200ms", "--deadline", "30s", "--contenders", "evenkeel", "--report", "lab.html")
		page, err := os.ReadFile(filepath.Join(sh.dir, "lab.html"))
		check(t, err)
		if !bytes.Contains(page, []byte("In time: 100.0% for Evenkeel")) {
			t.Errorf("the lab printed:\n%s", out)
		}
	})
}
