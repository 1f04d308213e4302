package config

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"sigs.k8s.io/yaml"
)

// maxFileSize is what a ConfigMap can hold.
const maxFileSize = 1 << 20

var errHeader = fmt.Errorf(`the file must have "apiVersion: %s" and "kind: KubeSchedulerConfiguration"`, configv1.SchemeGroupVersion)

// Load reads a config file, or returns the built-in configuration if path is "".
func Load(path string) (*configv1.KubeSchedulerConfiguration, error) {
	if path == "" {
		return BuiltIn(), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading --config: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading --config: %w", err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("config file %s is over the limit of 1 MiB; check that --config names the right file", path)
	}
	cfg, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("config file %s:\n%w", path, err)
	}
	return cfg, nil
}

// decode parses a config file. If the only faults are unknown or repeated fields, it returns both the config and
// an error, so that the caller can go on and find the other problems.
func decode(data []byte) (*configv1.KubeSchedulerConfiguration, error) {
	document, err := onlyDocument(data)
	if err != nil {
		return nil, err
	}
	obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(document, nil, nil)
	cfg, isConfig := obj.(*configv1.KubeSchedulerConfiguration)
	strict, isStrict := runtime.AsStrictDecodingError(err)
	switch {
	case isConfig && isStrict:
		return cfg, errors.Join(strict.Errors()...)
	case isConfig && err == nil:
		return cfg, nil
	case err == nil, runtime.IsMissingKind(err), runtime.IsMissingVersion(err), runtime.IsNotRegisteredError(err):
		// The document is of another kind, or of none that is known.
		return nil, errHeader
	default:
		return nil, err
	}
}

// onlyDocument returns the one YAML document of the file that is not empty, as UTF-8. It returns an error if there
// is none, or more than one.
func onlyDocument(data []byte) ([]byte, error) {
	text := transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	documents := utilyaml.NewYAMLReader(bufio.NewReader(text))
	var only []byte
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if err := CheckAliases(document); err != nil {
			return nil, err
		}
		asJSON, err := yaml.YAMLToJSON(document)
		switch {
		case err != nil:
			return nil, err
		case string(asJSON) == "null":
			// The document is empty, or has only comments.
		case only != nil:
			return nil, errors.New("the file has more than one YAML document; list all profiles in one")
		default:
			only = document
		}
	}
	if only == nil {
		return nil, fmt.Errorf("the file is empty: %w", errHeader)
	}
	return only, nil
}

const (
	// maxAliasGrowth is how many times its size a text may have with its aliases written out.
	maxAliasGrowth   = 100
	maxUnaliasedSize = 16 << 20
)

// CheckAliases returns an error for YAML that would be huge with its aliases expanded. The parser
// limits the number of expanded values, but not their size.
func CheckAliases(text []byte) error {
	var root yamlv3.Node
	if !bytes.Contains(text, []byte("*")) || yamlv3.Unmarshal(text, &root) != nil {
		return nil //nolint:nilerr // Every alias has a "*". Bad YAML is reported, with its line, when the caller parses it.
	}
	limit := min(maxAliasGrowth*len(text), maxUnaliasedSize)
	// sizes has the expanded size of each anchor, so that an alias is measured without being expanded.
	sizes := map[*yamlv3.Node]int{}
	var sizeOf func(*yamlv3.Node) int
	sizeOf = func(node *yamlv3.Node) int {
		if node.Alias != nil {
			return sizes[node.Alias]
		}
		size := 1 + len(node.Value)
		for _, child := range node.Content {
			// Stop just above the limit, or nested aliases could overflow the sum.
			size = min(size+sizeOf(child), limit+1)
		}
		if node.Anchor != "" {
			sizes[node] = size
		}
		return size
	}
	if sizeOf(&root) > limit {
		return fmt.Errorf("with its aliases written out, this is over the limit of %d times its size or 16 MiB; use its anchors less often", maxAliasGrowth)
	}
	return nil
}
