package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
)

//go:embed page.html
var pageSource string

type section struct {
	*lab.Result
	Heading, Conclusion, Work string
	Tables                    [][][]string
	Limits, Remarks           []string
	Pictures                  []picture
}

type picture struct {
	Caption string
	Wide    template.URL
	Narrow  template.Srcset
}

// HTML writes the report as one page that loads nothing and runs no script.
func (rep *Report) HTML(w io.Writer) error {
	page, err := template.New("page").Parse(pageSource)
	if err != nil {
		return err
	}
	var sections []section
	for _, r := range rep.Results {
		s := section{Result: r, Heading: r.Title()}
		if r.Skipped == "" {
			if err := s.fill(); err != nil {
				return err
			}
		}
		sections = append(sections, s)
	}
	return page.Execute(w, struct {
		Machine  machine
		Sections []section
	}{thisMachine(), sections})
}

// figures are the plots that suit a result.
func figures(r *lab.Result) (all []figure) {
	switch first := r.Rows[0].Trials[0].Outcome; {
	case first == nil:
		return nil
	case len(first.Samples) == 1: // With one request, nothing changes over time.
		return []figure{barFigure(r)}
	}
	for _, kind := range PlotKinds {
		all = append(all, newFigure(r, kind))
	}
	return all
}

func (s *section) fill() (err error) {
	r := s.Result
	s.Conclusion, s.Work, s.Limits, s.Remarks = conclusion(r), work(r), limits(r), notes(r)
	s.Tables = tables(r)
	for _, f := range figures(r) {
		p := picture{Caption: f.caption}
		if len(r.Rows[0].Trials) > 1 {
			p.Caption += " Of each contender's runs, the middle one is drawn."
		}
		if p.Wide, err = f.dataURL(wide); err != nil {
			return err
		}
		small, err := f.dataURL(narrow)
		if err != nil {
			return err
		}
		p.Narrow = template.Srcset(small)
		s.Pictures = append(s.Pictures, p)
	}
	return nil
}

func (f figure) dataURL(l layout) (template.URL, error) {
	var png bytes.Buffer
	err := f.write(&png, "png", l)
	return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(png.Bytes())), err
}
