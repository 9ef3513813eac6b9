//! Program-scope variables. OpenCL gives the host no way to reach them, so small kernels are added
//! to the source that copy each to and from a buffer.

use super::commands::Commands;
use super::declarations::{BRANCH, Declarator, Item, Scan, Token, declarators, items};
use super::objects::{Argument, Buffer, Context, Kernel, Program};
use crate::lane::Way;
use crate::portable::logical_lines;
use crate::tokens::is_word;
use std::collections::{HashMap, HashSet};
use tercet_core::{Failure, Param, Range, Variable, VariableUse};

/// A declaration with one of these words gives nothing that can change.
const FIXED: [&str; 6] = ["const", "constant", "__constant", "sampler_t", "typedef", "extern"];

const GROUP: u32 = 32;
const MOST_GROUPS: u64 = 1024;

/// What looks like a variable. The compiler says whether it is in force.
pub(super) struct Candidate {
    pub name: String,
    /// The type of its items, as the compiler can be asked for it.
    pub spelling: String,
    /// The start of the names of its kernels.
    symbol: String,
    /// A function declares it, so nothing else can name it.
    is_hidden: bool,
    needs_binding: Option<String>,
}

pub(super) struct Candidates {
    /// The source, with the kernels for each.
    pub text: String,
    list: Vec<Candidate>,
    /// One is declared `global`, so it is a variable for certain.
    pub is_certain: bool,
}

/// What a declaration names, unless that is fixed. A pointer is an address, which no buffer holds.
fn declared(scan: &Scan<'_>, statement: &[Item<'_>]) -> Vec<Declarator> {
    let is_fixed = |word: &str| FIXED.contains(&word);
    let fixes = |word| {
        is_fixed(word) || scan.bodies.get(word).is_some_and(|it| it.iter().any(|it| is_fixed(it)))
    };
    let mut in_initialiser = false;
    let heads = statement.iter().copied().filter(|(token, _)| {
        in_initialiser = (in_initialiser || token.text == "=") && token.text != ",";
        !in_initialiser
    });
    let heads: Vec<_> = heads.collect();
    let words = heads.iter().map(|item| item.0.text).filter(|it| is_word(it));
    let names_only_a_type = match *words.clone().collect::<Vec<_>>() {
        [_] | ["struct" | "union" | "enum", _] => !heads.iter().any(|item| item.0.text == "{"),
        _ => false,
    };
    if names_only_a_type || words.clone().any(fixes) {
        return Vec::new();
    }
    // An initialiser may give an array its length.
    const LENGTH: &[Token<'_>] = &[Token { text: "1", branch: 0 }];
    let sized =
        |(token, inside): Item<'_>| (token.text == "[" && inside.is_empty()).then_some(LENGTH);
    let heads: Vec<_> = heads.into_iter().map(|it| (it.0, sized(it).unwrap_or(it.1))).collect();
    declarators(&scan.without_macros(&heads))
}

/// Whether `body` assigns to `name` or takes its address.
fn changes(body: &[&str], name: &str) -> bool {
    (0..body.len()).filter(|&at| body.get(at) == Some(&name)).any(|at| {
        let (before, after) = body.split_at(at);
        let mut depth = 0;
        let mut after = after.iter().copied().skip_while(|token| {
            depth += i64::from(*token == "[") - i64::from(*token == "]");
            depth > 0 || (depth == 0 && (matches!(*token, "]" | ".") || is_word(token)))
        });
        matches!(before, [.., "(" | ",", "&"] | [.., "+", "+"] | [.., "-", "-"])
            || match [after.next(), after.next()].map(Option::unwrap_or_default) {
                ["=", next] => next != "=",
                [operator, "="] => "+-*/%&|^".contains(operator),
                pair => pair == ["+", "+"] || pair == ["-", "-"],
            }
    })
}

type Functions<'a> = HashMap<&'a str, Vec<&'a str>>;

/// What is declared, each with whether a function hides it; whether any is `global`; and the
/// tokens of each function.
fn read<'a>(scan: &'a Scan<'a>) -> (Vec<(Declarator, bool)>, bool, Functions<'a>) {
    let (mut found, mut is_certain, mut functions) = (Vec::new(), false, HashMap::new());
    let items = items(&scan.code);
    let mut start = 0;
    for (at, (token, inside)) in items.iter().enumerate() {
        let head = items.get(start..at).unwrap_or_default();
        if token.text == ";" {
            let named = declared(scan, head);
            let is_global = |item: &Item<'_>| item.0.text.trim_start_matches('_') == "global";
            is_certain |= !named.is_empty() && head.iter().any(is_global);
            found.extend(named.into_iter().map(|it| (it, false)));
        } else if let ("{", [.., (name, _), (Token { text: "(", .. }, _)]) =
            (token.text, &*scan.without_macros(if token.text == "{" { head } else { &[] }))
        {
            let body: &mut Vec<_> = functions.entry(name.text).or_default();
            body.extend(inside.iter().map(|token| token.text));
            for statement in inside.split(|token| token.text == ";") {
                let own = statement.iter().position(|token| token.text == "static");
                let own = own.and_then(|at| statement.get(at..)).unwrap_or_default();
                let named = declared(scan, &super::declarations::items(own));
                found.extend(named.into_iter().map(|it| (it, true)));
            }
        } else {
            continue;
        }
        start = at + 1;
    }
    (found, is_certain, functions)
}

impl Candidates {
    /// `expanded` is the source after a preprocessor, or empty.
    pub fn find(source: &str, expanded: &str, entry: &str) -> Option<Self> {
        let lines: Vec<_> = logical_lines(source).collect();
        let scan = Scan::new(&lines);
        let (mut found, is_certain, mut functions) = read(&scan);
        // A macro may declare one too.
        let expanded: Vec<_> = logical_lines(expanded).collect();
        let known: HashSet<_> = found.iter().map(|(it, _)| it.name.clone()).collect();
        found.extend(
            read(&Scan::new(&expanded)).0.into_iter().filter(|(it, _)| !known.contains(&it.name)),
        );
        (!found.is_empty()).then_some(())?;

        functions.extend(scan.bodies.clone());
        let (mut pending, mut reached) = (vec![entry], HashSet::new());
        while let Some(word) = pending.pop() {
            pending
                .extend(functions.get(word).filter(|_| reached.insert(word)).into_iter().flatten());
        }
        let (own, others): (Vec<_>, Vec<_>) =
            functions.iter().partition(|it| reached.contains(it.0));
        let [own, others] =
            [own, others].map(|it| it.into_iter().flat_map(|it| it.1.clone()).collect::<Vec<_>>());

        let mut text = scan.marked.clone() + "\n";
        let candidate = |(at, (Declarator { name, branch, subscripts }, is_hidden))| {
            let symbol = format!("tercet_variable_{at}_");
            text +=
                &format!("#ifdef {BRANCH}{branch}\n{}#endif\n", kernels(&symbol, &name, is_hidden));
            let is_stale =
                own.contains(&&*name) && !changes(&own, &name) && changes(&others, &name);
            let needs_binding = is_stale.then(|| crate::code::written_by_another_kernel(&name));
            let spelling = format!("__typeof__({name}{subscripts})");
            Candidate { name, spelling, symbol, is_hidden, needs_binding }
        };
        let list = found.into_iter().enumerate().map(candidate).collect();
        Some(Self { text, list, is_certain })
    }

    /// Those that `program`, which was built from the text, has.
    pub fn in_force(self, program: &Program) -> Result<Vec<Candidate>, Failure> {
        let kernels = program.kernel_names()?;
        let list: Vec<_> =
            self.list.into_iter().filter(|it| kernels.contains(&it.symbol)).collect();
        match list.iter().find(|it| it.is_hidden) {
            Some(Candidate { name, .. }) => Err(Failure::build(format!(
                "`{name}` is `static` inside a function, where it can be neither checked nor bound \
                 to a buffer; declare it outside the function"
            ))),
            None => Ok(list),
        }
    }
}

fn kernels(symbol: &str, name: &str, is_hidden: bool) -> String {
    if is_hidden {
        return format!("__kernel void {symbol}(void) {{}}\n");
    }
    let (variable, buffer) =
        (format!("((__global uchar *)&{name})[tercet_at]"), "tercet_to[tercet_at]");
    let each = format!(
        "for (size_t tercet_at = get_global_id(0); tercet_at < sizeof({name}); \
         tercet_at += get_global_size(0))"
    );
    format!(
        "__kernel void {symbol}size(__global ulong *tercet_to) {{ *tercet_to = sizeof({name}); }}
__kernel void {symbol}get(__global uchar *tercet_to) {{ {each} {buffer} = {variable}; }}
__kernel void {symbol}put(__global uchar *tercet_to) {{ {each} {variable} = {buffer}; }}\n"
    )
}

/// Queues a copy between a variable of `program` and a buffer of its size.
pub(super) fn copy(
    commands: &mut Commands,
    program: &Program,
    variable: &Variable,
    buffer: &Buffer,
    way: Way,
) -> Result<(), Failure> {
    let verb = if way == Way::ToBuffer { "get" } else { "put" };
    let mut kernel: Kernel = program.kernel(&format!("{}{verb}", variable.symbol))?;
    kernel.set(0, Argument::Buffer(buffer))?;
    let groups = variable.size.div_ceil(GROUP.into()).clamp(1, MOST_GROUPS);
    let range = Range { dims: 1, global: [groups * u64::from(GROUP), 1, 1], local: [GROUP, 1, 1] };
    Ok(commands.launch(&kernel, &range)?)
}

impl Candidate {
    /// Asks `program` for its size, and tries its kernels out, which changes it.
    pub fn confirm(
        self,
        context: &Context,
        program: &Program,
        param: Param,
    ) -> Result<Variable, Failure> {
        let mut size = [0; 8];
        super::compiler::ask(context, program.kernel(&format!("{}size", self.symbol))?, &mut size)?;
        let Self { symbol, needs_binding, .. } = self;
        let (size, usage) = (u64::from_ne_bytes(size), VariableUse::Written);
        let variable = Variable { param, symbol, size, usage, needs_binding };

        let (mut commands, buffer) = (Commands::new(context)?, context.buffer(size as usize)?);
        let mut first_byte_after = |put: u8| {
            commands.fill(&buffer, 0..size as usize, put)?;
            copy(&mut commands, program, &variable, &buffer, Way::ToVariable)?;
            copy(&mut commands, program, &variable, &buffer, Way::ToBuffer)?;
            let mut byte = [0];
            commands.read(&buffer, 0, &mut byte)?;
            Ok::<_, Failure>(byte)
        };
        if [first_byte_after(1)?, first_byte_after(2)?] != [[1], [2]] {
            return Err(Failure::unsupported(format!(
                "the driver gives each kernel its own copy of the variable {}, which can then be \
                 neither checked nor bound; make it a parameter",
                variable.param
            )));
        }
        Ok(variable)
    }
}

#[cfg(test)]
mod tests {
    fn found(source: &str) -> Vec<(String, bool, bool)> {
        let list = super::Candidates::find(source, "", "k").map(|it| it.list).unwrap_or_default();
        list.into_iter().map(|it| (it.name, it.is_hidden, it.needs_binding.is_some())).collect()
    }

    #[test]
    fn what_can_change_is_told_from_what_cannot() {
        let fixed = "#define TABLE __constant\n#define DECLARE(x) int x(void)
            TABLE float a[] = {1}; constant int b = 2; const sampler_t c = 0; struct S; DECLARE(d);
            struct S { int e; }; typedef struct { int f; } T; enum E { G, H }; float i(float j);
            static inline int l(int m) { static const int n = 1; int o; return n; }";
        assert_eq!(found(fixed), []);
        let source = "global uint a = f(1, 2), b[] = {1, 2}; struct { int x; } c[2][3];
            __attribute__((aligned(16))) volatile float d;
            kernel void init() { b[a[0]] += 1; d = 1; a == 1; }
            void bump() { atomic_inc(&d); }
            kernel __attribute__((x)) void k() { if (a) { static global int e = 1; } bump(b[0] == 1); }";
        let names = [
            ("a", false, false),
            ("b", false, true),
            ("c", false, false),
            ("d", false, false),
            ("e", true, false),
        ];
        assert_eq!(found(source), names.map(|(name, hidden, stale)| (name.into(), hidden, stale)));
    }
}
