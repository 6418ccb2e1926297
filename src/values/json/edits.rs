//! Documents that are made from others.

use super::document::{Json, Key, R};
use super::lookups::place_of;

impl Json {
    /// `||`.
    pub fn concatenated(self, other: Self) -> Self {
        let as_elements = |value: Self| if let Self::Array(elements) = value { elements } else { vec![value] };
        match (self, other) {
            (Self::Object(mut members), Self::Object(more)) => {
                members.extend(more);
                Self::Object(members)
            }
            (left, right) => Self::Array([left, right].into_iter().flat_map(as_elements).collect()),
        }
    }

    /// `- text`.
    pub fn without_keys(mut self, unwanted: &[Option<&str>]) -> R<Self> {
        let unwanted = std::collections::HashSet::<&str>::from_iter(unwanted.iter().flatten().copied());
        match &mut self {
            Self::Object(members) => members.retain(|key, _| !unwanted.contains(key.0.as_str())),
            Self::Array(elements) => {
                elements.retain(|element| !matches!(element, Self::String(text) if unwanted.contains(text.as_str())));
            }
            _ => return Err("nothing can be deleted from a JSON scalar".to_owned()),
        }
        Ok(self)
    }

    /// `- int`.
    pub fn without_element(mut self, index: i64) -> R<Self> {
        let Self::Array(elements) = &mut self else { return Err("only a JSON array has indexes".to_owned()) };
        if let Some(place) = place_of(index, elements.len()) {
            elements.remove(place);
        }
        Ok(self)
    }

    /// `jsonb_set`, or with no `value`, `#-`.
    pub fn with_path_set(mut self, path: &[Option<&str>], value: Option<Self>, creates: bool) -> R<Self> {
        if self.is_scalar() {
            return Err("a JSON scalar has no path".to_owned());
        }
        self.set(path, value, creates)?;
        Ok(self)
    }

    fn set(&mut self, path: &[Option<&str>], value: Option<Self>, creates: bool) -> R<()> {
        let Some((step, rest)) = path.split_first() else { return Ok(()) };
        let step = step.ok_or("a step of the path is NULL")?;
        match self {
            Self::Object(members) => {
                let key = Key(step.to_owned());
                match (members.get_mut(&key), value) {
                    (Some(inner), value) if !rest.is_empty() => inner.set(rest, value, creates)?,
                    (Some(inner), Some(value)) => *inner = value,
                    (Some(_), None) => _ = members.remove(&key),
                    (None, Some(value)) if creates && rest.is_empty() => _ = members.insert(key, value),
                    (None, _) => {}
                }
            }
            Self::Array(elements) => {
                let index: i64 = step.parse().map_err(|_| format!("the step '{step:.60}' is not an index"))?;
                match (place_of(index, elements.len()), value) {
                    (Some(place), value) if !rest.is_empty() => elements[place].set(rest, value, creates)?,
                    (Some(place), Some(value)) => elements[place] = value,
                    (Some(place), None) => _ = elements.remove(place),
                    (None, Some(value)) if creates && rest.is_empty() => {
                        elements.insert(if index < 0 { 0 } else { elements.len() }, value);
                    }
                    (None, _) => {}
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// `jsonb_strip_nulls`.
    pub fn without_nulls(self) -> Self {
        match self {
            Self::Array(elements) => Self::Array(elements.into_iter().map(Self::without_nulls).collect()),
            Self::Object(members) => {
                let present = members.into_iter().filter(|(_, value)| !matches!(value, Self::Null));
                Self::Object(present.map(|(key, value)| (key, value.without_nulls())).collect())
            }
            scalar => scalar,
        }
    }
}
