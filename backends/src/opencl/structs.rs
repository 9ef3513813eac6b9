//! Finds the structs in OpenCL C source, and the names of their members. That is all that is read
//! from the text: the compiler says which of them are in force, and what and where each member is.

use crate::portable::logical_lines;
use crate::tokens::{is_word, tokens};
use std::collections::{HashMap, HashSet};

/// How deep definitions may stand within each other.
const MOST_NESTING: usize = 16;

/// With a number after it, a macro that is defined if that branch of an `#if` is in force.
pub(super) const BRANCH: &str = "tercet_branch_";

/// A struct's definition.
pub(super) struct Struct {
    /// How to write its type.
    pub spelling: String,
    pub branch: usize,
    pub members: Vec<Declarator>,
    /// Its tag or its typedef; if it has neither, that of the struct around it.
    name: String,
}

pub(super) struct Declarator {
    pub name: String,
    pub branch: usize,
    /// `[0]` for each of its dimensions.
    pub subscripts: String,
}

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    branch: usize,
}

/// A token, and if it opens a bracket, what that encloses.
type Item<'a> = (Token<'a>, &'a [Token<'a>]);

#[derive(Default)]
struct Reader<'a> {
    /// Whether each macro takes arguments.
    macros: HashMap<&'a str, bool>,
    /// The words in the definitions of each macro, typedef and tag.
    mentions: HashMap<&'a str, Vec<&'a str>>,
    structs: Vec<Struct>,
}

/// The source with a [`BRANCH`] macro in each branch, and the structs that `types` may hold.
pub(super) fn find(source: &str, types: &[&str]) -> (String, Vec<Struct>) {
    let lines: Vec<_> = logical_lines(source).collect();
    let mut reader = Reader { macros: [("__attribute__", true)].into(), ..Reader::default() };
    let (mut marked, mut code, mut branches) = (format!("#define {BRANCH}0\n"), Vec::new(), vec![]);
    for line in &lines {
        marked += line.text;
        match *tokens(&line.code) {
            ["#", "endif", ..] => _ = branches.pop(),
            ["#", word @ ("if" | "ifdef" | "ifndef" | "elif" | "else"), ..] => {
                branches.pop_if(|_| word.starts_with("el"));
                branches.push(line.number);
                marked += &format!("#define {BRANCH}{}\n", line.number);
            }
            ["#", "define", name, ref body @ ..] => {
                reader.macros.insert(name, line.code.contains(&format!(" {name}(")));
                reader.mentions.entry(name).or_default().extend(body);
            }
            ["#", ..] => {}
            ref texts => {
                let branch = branches.last().copied().unwrap_or(0);
                code.extend(texts.iter().map(|&text| Token { text, branch }));
            }
        }
    }
    for statement in items(&code).split(|item| item.0.text == ";") {
        reader.statement(statement);
    }
    let mut pending: Vec<_> = types.iter().flat_map(|spelling| tokens(spelling)).collect();
    let mut reached = HashSet::new();
    while let Some(word) = pending.pop() {
        pending.extend(reader.mentions.remove(word).unwrap_or_default());
        reached.insert(word);
    }
    reader.structs.retain(|found| reached.contains(&*found.name));
    (marked, reader.structs)
}

fn items<'a>(mut tokens: &'a [Token<'a>]) -> Vec<Item<'a>> {
    let mut items = Vec::<Item>::new();
    while let Some(&token) = tokens.split_off_first() {
        // A header that C++ also reads puts its structs within `extern "C" {`.
        let opens = matches!(token.text, "(" | "[" | "{")
            && items.last().is_none_or(|before| before.0.text != "extern");
        let mut depth = usize::from(opens);
        let is_inside = |token: &&Token| {
            match token.text {
                "(" | "[" | "{" if depth > 0 => depth += 1,
                ")" | "]" | "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > 0
        };
        let len = tokens.iter().take_while(is_inside).count();
        items.push((token, tokens.split_off(..len).unwrap_or_default()));
        tokens = tokens.get(usize::from(opens)..).unwrap_or_default();
    }
    items
}

/// The names that a declaration gives to what is no pointer, function, bit-field or open array.
fn declarators(declaration: &[Item]) -> Vec<Declarator> {
    let after_body = declaration.rsplit(|item| item.0.text == "{").next().unwrap_or_default();
    let one = |items: &[Item]| {
        let is_plain = |(token, inside): &Item| {
            is_word(token.text) || (token.text == "[" && !inside.is_empty())
        };
        let name = items.iter().rfind(|item| is_word(item.0.text))?.0;
        let subscripts = "[0]".repeat(items.iter().filter(|item| item.0.text == "[").count());
        let declarator = Declarator { name: name.text.into(), branch: name.branch, subscripts };
        items.iter().all(is_plain).then_some(declarator)
    };
    after_body.split(|item| item.0.text == ",").filter_map(one).collect()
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
        for (token, inside) in typedef.and_then(|at| statement.get(at..)).unwrap_or_default() {
            if is_word(token.text) {
                self.mentions.entry(token.text).or_default().extend(&earlier);
            }
            earlier.extend([token].into_iter().chain(*inside).map(|token| token.text));
        }
        let declaration = self.without_macros(statement);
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
            let declaration = self.without_macros(statement);
            let declared = declarators(&declaration);
            match (definition(&declaration).filter(|_| depth < MOST_NESTING), declared.first()) {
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

    /// Macros and attributes may stand anywhere in a declaration, and name nothing.
    fn without_macros(&self, mut items: &[Item<'a>]) -> Vec<Item<'a>> {
        let mut kept = Vec::new();
        while let Some(item) = items.split_off_first() {
            let is_call = items.first().is_some_and(|next| next.0.text == "(");
            match self.macros.get(item.0.text) {
                Some(_) if is_call => _ = items.split_off_first(),
                Some(false) => {}
                _ => kept.push(*item),
            }
        }
        kept
    }
}
