//! Reads the `--access` file.
//!
//! A slip such as `{token:abc}` makes a secret into a key, so an error gives a line's number and none of its text.

use std::sync::Arc;

use crate::plan::Plan;
use crate::read::{Grant, Names};
use crate::server::setting_file::{FileError, SettingFile};
use crate::topology::{Diagnostics, Node, Scalar, did_you_mean, parse_yaml};

const NO_TOKENS: &str = "`tokens` is missing; for none, write `tokens: {}`";

pub struct NamedToken {
    pub secret: Arc<str>,
    pub grant: Arc<Grant>,
}

/// `unlimited` is the secret of `--token`.
pub fn read_tokens(file: &SettingFile, unlimited: Option<&str>, plan: &Plan) -> Result<Vec<NamedToken>, FileError> {
    let text = str::from_utf8(&file.bytes).map_err(|_| file.error("it is not UTF-8"))?;
    if text.trim().is_empty() {
        return Err(file.error(NO_TOKENS));
    }
    let mut reader = Reader { file, plan, warnings: Vec::new() };
    let mut diagnostics = Diagnostics::default();
    let root = parse_yaml(text, &mut diagnostics);
    if let Some(offset) = diagnostics.first_error_offset() {
        let reason = "it must be one valid YAML document, with no key twice; put secrets and `*` in quotes";
        return Err(reader.error(offset, reason));
    }
    let root = root.ok_or_else(|| file.error(NO_TOKENS))?;
    let tokens = reader.tokens(&root, unlimited)?;
    for warning in &reader.warnings {
        tracing::warn!("{}: {warning}", file.place);
    }
    Ok(tokens)
}

struct Reader<'a> {
    file: &'a SettingFile,
    plan: &'a Plan,
    /// Logged only if the whole file is valid.
    warnings: Vec<String>,
}

impl Reader<'_> {
    fn line_of(&self, offset: usize) -> usize {
        1 + self.file.bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
    }

    fn error(&self, offset: usize, reason: &str) -> FileError {
        self.file.error(format!("line {}: {reason}", self.line_of(offset)))
    }

    fn entries<'n>(&self, node: &'n Node, what: &str) -> Result<&'n [(Scalar, Node)], FileError> {
        match node {
            Node::Map(entries, _) => Ok(entries.as_slice()),
            _ if node.is_null() => Ok(&[]),
            _ => Err(self.error(node.span().start, &format!("{what} must be a mapping of `key: value` pairs"))),
        }
    }

    /// The value of each of `keys`. No other key is allowed.
    fn fields<'n, const N: usize>(
        &self,
        node: &'n Node,
        what: &str,
        keys: [&str; N],
    ) -> Result<[Option<&'n Node>; N], FileError> {
        let mut values = [None; N];
        for (key, value) in self.entries(node, what)? {
            let Some(place) = keys.iter().position(|known| *known == key.text) else {
                let reason = format!("unknown key in {what}; {}", did_you_mean(&key.text, keys));
                return Err(self.error(key.span.start, &reason));
            };
            values[place] = Some(value);
        }
        Ok(values)
    }

    fn tokens(&mut self, root: &Node, unlimited: Option<&str>) -> Result<Vec<NamedToken>, FileError> {
        let [listed] = self.fields(root, "the file", ["tokens"])?;
        let listed = listed.ok_or_else(|| self.file.error(NO_TOKENS))?;
        let entries = self.entries(listed, "`tokens`")?;
        let mut tokens: Vec<NamedToken> = Vec::new();
        for (name, entry) in entries {
            let token = self.token(name, entry)?;
            if unlimited == Some(&*token.secret) {
                return Err(self.error(name.span.start, "this entry has the secret of --token; give it its own"));
            }
            if let Some(earlier) = tokens.iter().position(|earlier| earlier.secret == token.secret) {
                let line = self.line_of(entries[earlier].0.span.start);
                let reason = format!("this entry has the secret of the one on line {line}; give it its own");
                return Err(self.error(name.span.start, &reason));
            }
            tokens.push(token);
        }
        Ok(tokens)
    }

    fn token(&mut self, name: &Scalar, entry: &Node) -> Result<NamedToken, FileError> {
        let [secret, read, append, dead_letters] =
            self.fields(entry, "an entry", ["token", "read", "append", "dead_letters"])?;
        let secret = secret.ok_or_else(|| self.error(name.span.start, "this entry has no `token`"))?;
        let secret = self.secret(secret)?;
        let plan = self.plan;
        let relations = Vec::from_iter(plan.declared().map(|(_, relation)| relation.name.as_str()));
        let journals = plan.declared_sources().iter().filter(|source| source.append);
        let journals = Vec::from_iter(journals.map(|source| source.name.as_str()));
        let read = self.names(read, "view or source", &relations)?;
        let append = self.names(append, "journal with `append: true`", &journals)?;
        let sees_dead_letters = match dead_letters {
            None => false,
            Some(Node::Scalar(flag)) if flag.text.eq_ignore_ascii_case("true") => true,
            Some(Node::Scalar(flag)) if flag.text.eq_ignore_ascii_case("false") => false,
            Some(other) => return Err(self.error(other.span().start, "`dead_letters` must be true or false")),
        };
        Ok(NamedToken { secret, grant: Arc::new(Grant::limited(read, append, sees_dead_letters)) })
    }

    fn secret(&self, node: &Node) -> Result<Arc<str>, FileError> {
        let secret = match node {
            Node::Scalar(scalar) if !scalar.is_null() => scalar.text.trim(),
            _ => "",
        };
        if secret.is_empty() || !secret.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            return Err(self.error(node.span().start, "`token` must be one line of printable ASCII"));
        }
        // A topology would expand it. Here it would be a secret that anyone can guess.
        if secret.contains("${") {
            return Err(self.error(node.span().start, "variables are not expanded here; write the secret itself"));
        }
        Ok(Arc::from(secret))
    }

    /// One name, or a list. One that is not `known` is kept, since the next topology may have it.
    fn names(&mut self, node: Option<&Node>, kind: &str, known: &[&str]) -> Result<Names, FileError> {
        let items: &[Node] = match node {
            Some(Node::List(items, _)) => items.as_slice(),
            Some(one) if !one.is_null() => std::slice::from_ref(one),
            _ => &[],
        };
        let mut names = Vec::new();
        for item in items {
            let name = match item {
                Node::Scalar(scalar) if !scalar.is_null() => scalar.text.as_str(),
                _ => return Err(self.error(item.span().start, "expected a name, or \"*\" for all")),
            };
            if name != "*" && !known.iter().any(|other| other.eq_ignore_ascii_case(name)) {
                let line = self.line_of(item.span().start);
                let hint = did_you_mean(name, known);
                // The name is not shown, since a slip can put a token there.
                self.warnings.push(format!("line {line}: a name is that of no {kind} of the topology; {hint}"));
            }
            names.push(name.to_owned());
        }
        Ok(if names.iter().any(|name| name == "*") { Names::All } else { Names::Only(names) })
    }
}
