//! Finds the structs in OpenCL C source, and the names of their members. That is all that is read
//! from the text: the compiler says which of them are compiled, and what and where each member is.

use super::declarations::{Declarator, Item, Scan, Token, declarators, items};
use std::collections::{HashMap, HashSet};
use tercet_lang::lex::{is_word, logical_lines, words_and_marks};

/// How deep definitions may stand within each other.
const MAX_NESTING: usize = 16;

/// A struct's definition.
pub(super) struct Struct {
    /// How to write the struct's type.
    pub spelling: String,
    pub branch: usize,
    pub members: Vec<Declarator>,
    /// The tag or the typedef. A struct with neither has the name of the struct around it.
    name: String,
}

struct Reader<'a> {
    scan: &'a Scan<'a>,
    /// The words in the definitions of each macro, typedef, tag and variable.
    mentions: HashMap<&'a str, Vec<&'a str>>,
    structs: Vec<Struct>,
}

/// The source with [`Scan`]'s branch macros, and the structs that `types` may hold.
pub(super) fn find(source: &str, types: &[&str]) -> (String, Vec<Struct>) {
    let lines: Vec<_> = logical_lines(source).collect();
    let scan = Scan::new(&lines);
    let mut reader = Reader { scan: &scan, mentions: scan.bodies.clone(), structs: Vec::new() };
    for statement in items(&scan.code).split(|item| item.0.text == ";") {
        reader.statement(statement);
    }
    let mut pending: Vec<_> = types.iter().flat_map(|spelling| words_and_marks(spelling)).collect();
    let mut reached = HashSet::new();
    while let Some(word) = pending.pop() {
        pending.extend(reader.mentions.remove(word).unwrap_or_default());
        reached.insert(word);
    }
    reader.structs.retain(|found| reached.contains(&*found.name));
    (scan.instrumented.clone(), reader.structs)
}

/// The tag and the body of the struct that a declaration defines.
fn definition<'a>(declaration: &[Item<'a>]) -> Option<(Option<Token<'a>>, &'a [Token<'a>])> {
    let at = declaration.iter().rposition(|item| item.0.text == "struct")?;
    match *declaration.get(at + 1..)? {
        [(Token { text: "{", .. }, body), ..] => Some((None, body)),
        [(tag, _), (Token { text: "{", .. }, body), ..] => Some((Some(tag), body)),
        _ => None,
    }
}

impl<'a> Reader<'a> {
    /// Reads what stands before a `;` at file scope.
    fn statement(&mut self, statement: &[Item<'a>]) {
        let typedef = statement.iter().position(|item| item.0.text == "typedef");
        let mut earlier = Vec::new();
        let after_functions = statement.windows(2).rposition(|two| {
            matches!(two, [(Token { text: "(", .. }, _), (Token { text: "{", .. }, _)])
        });
        let start = typedef.unwrap_or(after_functions.map_or(0, |at| at + 2));
        for (token, inside) in statement.get(start..).unwrap_or_default() {
            if is_word(token.text) {
                self.mentions.entry(token.text).or_default().extend(&earlier);
            }
            earlier.extend([token].into_iter().chain(*inside).map(|token| token.text));
        }
        let declaration = self.scan.without_macros(statement);
        let Some((tag, body)) = definition(&declaration) else { return };
        let mut aliases = declarators(&declaration).into_iter().filter(|_| typedef.is_some());
        match (tag, aliases.find(|alias| alias.subscripts.is_empty())) {
            (Some(tag), _) => self.define_tagged(tag, body, 0),
            (_, Some(Declarator { name, branch, .. })) => {
                self.define(&name, branch, &name, body, 0);
            }
            _ => {}
        }
    }

    fn define_tagged(&mut self, tag: Token<'a>, body: &'a [Token<'a>], depth: usize) {
        self.mentions.entry(tag.text).or_default().extend(body.iter().map(|token| token.text));
        self.define(&format!("struct {}", tag.text), tag.branch, tag.text, body, depth);
    }

    fn define(
        &mut self,
        spelling: &str,
        branch: usize,
        name: &str,
        body: &'a [Token<'a>],
        depth: usize,
    ) {
        let members = self.members(spelling, name, body, depth);
        self.structs.push(Struct { spelling: spelling.into(), branch, members, name: name.into() });
    }

    /// Reads a struct's body, and defines the structs within it.
    fn members(
        &mut self,
        outer: &str,
        name: &str,
        body: &'a [Token<'a>],
        depth: usize,
    ) -> Vec<Declarator> {
        let mut members = Vec::new();
        for statement in items(body).split(|item| item.0.text == ";") {
            let declaration = self.scan.without_macros(statement);
            let declared = declarators(&declaration);
            match (definition(&declaration).filter(|_| depth < MAX_NESTING), declared.first()) {
                (Some((Some(tag), body)), _) => self.define_tagged(tag, body, depth + 1),
                (Some((None, body)), Some(Declarator { name: first, branch, subscripts })) => {
                    let spelling = format!("__typeof__((({outer}*)0)->{first}{subscripts})");
                    self.define(&spelling, *branch, name, body, depth + 1);
                }
                // The members of an anonymous struct belong to the one around it.
                (Some((None, body)), None)
                    if declaration.last().is_some_and(|it| it.0.text == "{") =>
                {
                    members.extend(self.members(outer, name, body, depth + 1));
                }
                _ => {}
            }
            members.extend(declared);
        }
        members
    }
}
