//! Cuts a script into commands that can run one at a time.

use std::borrow::Cow;
use std::ops::Range;
use wast::lexer::{Lexer, TokenKind};
use wast::parser::{self, ParseBuffer};
use wast::token::Span;
use wast::{Error, QuoteWat, Wast, WastDirective, WastExecute};

#[derive(Default)]
pub(super) struct Script<'a> {
    pub commands: Vec<Command<'a>>,
    /// The modules and components that must be accepted, in binary.
    pub valid: Vec<Vec<u8>>,
    /// Those that must be refused.
    pub invalid: Vec<Vec<u8>>,
}

/// One directive, or all from a `thread` to the last `wait` for it and its fellows.
pub(super) struct Command<'a> {
    pub line: usize,
    pub text: Cow<'a, str>,
    pub is_assertion: bool,
}

impl<'a> Script<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let mut lexer = Lexer::new(text);
        lexer.allow_confusing_unicode(true);
        let forms = top_level_forms(&lexer)?;
        if forms.is_empty() {
            let message = "the script has no directive".to_owned();
            return Err(Error::new(Span::from_offset(0), message));
        }
        let buffer = ParseBuffer::new_with_lexer(lexer)?;
        let directives = parser::parse::<Wast>(&buffer)?.directives;

        let mut script = Self::default();
        let (mut line, mut counted) = (1, 0);
        let (mut threads, mut first_thread) = (0usize, None);
        let alone = directives.len() == 1;
        for mut directive in directives {
            let offset = directive.span().offset();
            let form = match forms.get(forms.partition_point(|form| form.end <= offset)) {
                Some(form) => form.clone(),
                None => 0..text.len(),
            };
            script.collect_modules(&mut directive);
            match directive {
                WastDirective::Thread(_) => {
                    threads += 1;
                    first_thread.get_or_insert(form.start);
                }
                WastDirective::Wait { .. } => threads = threads.saturating_sub(1),
                _ => {}
            }
            if threads > 0 {
                continue;
            }
            let start = first_thread.unwrap_or(form.start);
            line += text[counted..start].matches('\n').count();
            counted = start;
            let source = &text[start..form.end];
            let is_assertion = first_thread.is_some() || is_assertion(&directive);
            let text = match first_thread.take() {
                // A text that starts with `thread` would be taken for the fields of a module.
                Some(_) => format!("(module definition $_) {source}").into(),
                // A lone module may be written as its bare fields, which are many forms.
                None if alone => text.into(),
                None => source.into(),
            };
            script.commands.push(Command {
                line,
                text,
                is_assertion,
            });
        }
        if let Some(start) = first_thread {
            let message = "a thread has no `wait`".to_owned();
            return Err(Error::new(Span::from_offset(start), message));
        }
        Ok(script)
    }

    /// A module that cannot be encoded says nothing of features, and its command will deal with it.
    fn collect_modules(&mut self, directive: &mut WastDirective) {
        use WastDirective::*;
        match directive {
            Module(module) | ModuleDefinition(module) => self.valid.extend(module.encode()),
            AssertUnlinkable { module, .. }
            | AssertTrap {
                exec: WastExecute::Wat(module),
                ..
            } => self.valid.extend(module.encode()),
            AssertInvalid { module, .. } | AssertMalformed { module, .. } => {
                self.invalid.extend(QuoteWat::encode(module));
            }
            Thread(thread) => {
                for directive in &mut thread.directives {
                    self.collect_modules(directive);
                }
            }
            _ => {}
        }
    }
}

fn is_assertion(directive: &WastDirective) -> bool {
    use WastDirective::*;
    !matches!(
        directive,
        Module(_) | ModuleDefinition(_) | ModuleInstance { .. } | Register { .. } | Invoke(_)
    )
}

/// The outermost pairs of parentheses. If they do not balance, the parser will say so.
fn top_level_forms(lexer: &Lexer) -> Result<Vec<Range<usize>>, Error> {
    let (mut forms, mut depth) = (Vec::<Range<usize>>::new(), 0usize);
    for token in lexer.iter(0) {
        let token = token?;
        match (token.kind, depth) {
            (TokenKind::Whitespace | TokenKind::LineComment | TokenKind::BlockComment, _) => {
                continue;
            }
            (_, 0) => forms.push(token.offset..token.offset),
            _ => {}
        }
        match token.kind {
            TokenKind::LParen => depth += 1,
            TokenKind::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        if let Some(form) = forms.last_mut() {
            form.end = token.offset + token.len as usize;
        }
    }
    Ok(forms)
}
