//! Errors and warnings, each with a place in the file and a hint.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// Byte offsets in the topology file.
pub type Span = Range<usize>;

/// More than this are counted, not shown: each one costs a pass over the file.
const MAX_SHOWN: usize = 100;
const MAX_CHOICES_SHOWN: usize = 24;
/// Comparing two names takes quadratic time.
const MAX_COMPARED_CHARS: usize = 100;

#[derive(Debug, PartialEq, Eq)]
struct Diagnostic {
    is_error: bool,
    span: Span,
    message: String,
    hint: String,
}

#[derive(Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn error(&mut self, span: &Span, message: impl Into<String>, hint: impl Into<String>) {
        self.0.push(Diagnostic { is_error: true, span: span.clone(), message: message.into(), hint: hint.into() });
    }

    pub fn warning(&mut self, span: &Span, message: impl Into<String>, hint: impl Into<String>) {
        self.0.push(Diagnostic { is_error: false, span: span.clone(), message: message.into(), hint: hint.into() });
    }

    pub fn errors(&self) -> usize {
        self.0.iter().filter(|diagnostic| diagnostic.is_error).count()
    }

    /// For a file whose text must not be shown.
    pub fn first_error_offset(&self) -> Option<usize> {
        self.0.iter().filter(|diagnostic| diagnostic.is_error).map(|diagnostic| diagnostic.span.start).min()
    }

    /// All of them in file order, as a compiler prints them.
    pub fn render(&self, path: &str, text: &str, color: bool) -> String {
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        let mut ordered: Vec<&Diagnostic> = self.0.iter().collect();
        ordered.sort_by_key(|diagnostic| diagnostic.span.start);
        ordered.dedup();
        let mut out = String::new();
        for diagnostic in ordered.iter().take(MAX_SHOWN) {
            let start = text.floor_char_boundary(diagnostic.span.start);
            let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |length| start + length);
            let end = text.floor_char_boundary(diagnostic.span.end.clamp(start, line_end));
            let level = if diagnostic.is_error { Level::ERROR } else { Level::WARNING };
            let report = level
                .primary_title(&diagnostic.message)
                .element(Snippet::source(text).path(path).annotation(AnnotationKind::Primary.span(start..end)))
                .element(Level::HELP.message(&diagnostic.hint));
            out += &renderer.render(&[report]);
            out += "\n\n";
        }
        if ordered.len() > MAX_SHOWN {
            out += &format!("and {} more\n", ordered.len() - MAX_SHOWN);
        }
        out
    }
}

/// A hint for a name that is not among `known`: the nearest one, or else the choices.
pub fn did_you_mean<S: AsRef<str>>(written: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let written: String = written.to_lowercase().chars().take(MAX_COMPARED_CHARS).collect();
    let distances = known.iter().map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name));
    match distances.min() {
        Some((distance, name)) if distance <= written.len().div_ceil(3) => format!("did you mean `{name}`?"),
        None => "none is defined".to_owned(),
        Some(_) if known.len() > MAX_CHOICES_SHOWN => {
            format!("use one of {}, ...", known[..MAX_CHOICES_SHOWN].join(", "))
        }
        Some(_) => format!("use one of {}", known.join(", ")),
    }
}
