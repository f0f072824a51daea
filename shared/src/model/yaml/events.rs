//! A safe face for libyaml's event parser.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use super::Problem;
use super::scalar::Scalar;

pub enum Event {
    Scalar(Scalar),
    Alias(String),
    ListStart,
    MapStart,
    /// Of a list or a map.
    End,
    DocumentStart,
    DocumentEnd,
    StreamStart,
    StreamEnd,
}

pub struct Located {
    pub event: Event,
    pub anchor: Option<String>,
    pub line: usize,
}

pub struct Events<'a> {
    /// Owned, but held as a raw pointer because the parser points to itself.
    parser: *mut unsafe_libyaml::yaml_parser_t,
    text: &'a str,
}

impl<'a> Events<'a> {
    pub fn new(text: &'a str) -> Self {
        let parser = Box::into_raw(Box::<unsafe_libyaml::yaml_parser_t>::new_uninit()).cast();
        // SAFETY: `parser` is a live allocation of the right type, initialised before its use; `text` outlives it.
        unsafe {
            assert!(unsafe_libyaml::yaml_parser_initialize(parser).ok, "libyaml could not allocate a parser");
            unsafe_libyaml::yaml_parser_set_input_string(parser, text.as_ptr(), text.len() as u64);
        }
        Self { parser, text }
    }

    pub fn next(&mut self) -> Result<Located, Problem> {
        let mut raw = MaybeUninit::<unsafe_libyaml::yaml_event_t>::uninit();
        // SAFETY: the parser is initialised. On success so is the event, which is copied and then freed once.
        unsafe {
            if !unsafe_libyaml::yaml_parser_parse(self.parser, raw.as_mut_ptr()).ok {
                return Err(self.problem());
            }
            let located = copy(raw.assume_init_ref());
            unsafe_libyaml::yaml_event_delete(raw.as_mut_ptr());
            Ok(located)
        }
    }

    /// libyaml's messages are fixed strings, so they cannot reveal the input.
    fn problem(&self) -> Problem {
        // SAFETY: the parser is initialised, and its messages are null or static C strings.
        let (parser, problem, context) = unsafe {
            let parser = &*self.parser;
            (parser, string(parser.problem.cast()).unwrap_or_default(), string(parser.context.cast()))
        };
        if parser.error == unsafe_libyaml::YAML_READER_ERROR {
            let before = self.text.bytes().take(parser.problem_offset as usize);
            let hint = if self.text.contains('\0') { " (UTF-16 needs a byte order mark)" } else { "" };
            return Problem::new(
                before.filter(|&byte| byte == b'\n').count(),
                format!("invalid YAML: {problem}{hint}"),
            );
        }
        // These are noticed only further on; the mistake is where the key or the quote began.
        let noticed_late = problem.contains("expected ':'") || problem.contains("end of stream");
        let line = if noticed_late { parser.context_mark.line } else { parser.problem_mark.line } as usize;
        let line = line.min(self.text.lines().count().saturating_sub(1));
        let tabbed = self.text.lines().nth(line).is_some_and(|text| text.trim_start_matches(' ').starts_with('\t'));
        let hint = if tabbed { " (indent with spaces, not tabs)" } else { "" };
        let context = context.map(|context| format!(" {context}")).unwrap_or_default();
        Problem::new(line, format!("invalid YAML: {problem}{context}{hint}"))
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box` in `new`, and is not used again.
        unsafe {
            unsafe_libyaml::yaml_parser_delete(self.parser);
            drop(Box::from_raw(self.parser));
        }
    }
}

/// # Safety
/// `raw` must be an event that the parser has produced and that is not yet deleted.
unsafe fn copy(raw: &unsafe_libyaml::yaml_event_t) -> Located {
    // SAFETY: each arm reads the member of the union that the event's type selects.
    let (event, anchor) = unsafe {
        match raw.type_ {
            unsafe_libyaml::YAML_SCALAR_EVENT => {
                let scalar = raw.data.scalar;
                let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                let text = String::from_utf8_lossy(bytes).into_owned();
                let implicit = scalar.plain_implicit;
                let double_quoted = scalar.style == unsafe_libyaml::YAML_DOUBLE_QUOTED_SCALAR_STYLE;
                (
                    Event::Scalar(Scalar { text, tag: string(scalar.tag), implicit, double_quoted }),
                    string(scalar.anchor),
                )
            }
            unsafe_libyaml::YAML_ALIAS_EVENT => (Event::Alias(string(raw.data.alias.anchor).unwrap_or_default()), None),
            unsafe_libyaml::YAML_SEQUENCE_START_EVENT => (Event::ListStart, string(raw.data.sequence_start.anchor)),
            unsafe_libyaml::YAML_MAPPING_START_EVENT => (Event::MapStart, string(raw.data.mapping_start.anchor)),
            unsafe_libyaml::YAML_SEQUENCE_END_EVENT | unsafe_libyaml::YAML_MAPPING_END_EVENT => (Event::End, None),
            unsafe_libyaml::YAML_DOCUMENT_START_EVENT => (Event::DocumentStart, None),
            unsafe_libyaml::YAML_DOCUMENT_END_EVENT => (Event::DocumentEnd, None),
            unsafe_libyaml::YAML_STREAM_START_EVENT => (Event::StreamStart, None),
            _ => (Event::StreamEnd, None),
        }
    };
    Located { event, anchor, line: raw.start_mark.line as usize }
}

/// # Safety
/// `pointer` must be null or a live C string.
unsafe fn string(pointer: *const u8) -> Option<String> {
    // SAFETY: promised by the caller.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer.cast()) }.to_string_lossy().into_owned())
}
