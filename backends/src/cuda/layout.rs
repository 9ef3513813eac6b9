//! Asks the compiler where the members of a CUDA kernel's structs lie; see layout.cuh.

use super::signature::{codes, decode_type};
use std::collections::BTreeSet;
use std::rc::Rc;
use tercet_core::{Element, Member, Param, Type};
use tercet_lang::lex::{is_word, words_and_marks};
use tercet_lang::{NestedMember, flatten_members};

const ENUM: u64 = 8;
const END: u64 = u64::MAX;

/// The most words that are tried, and how deep structs may nest.
const MAX_WORDS: usize = 2048;
const MAX_NESTING: usize = 100;

/// Words that cannot name a member.
const KEYWORDS: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char \
    char16_t char32_t class compl const const_cast constexpr continue decltype default defined \
    delete do double dynamic_cast else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private \
    protected public register reinterpret_cast return short signed sizeof static static_assert \
    static_cast struct switch template this thread_local throw true try typedef typeid typename \
    typeof union unsigned using virtual void volatile wchar_t while xor xor_eq";

/// Source that makes the compiler describe the structs of one kernel.
pub(super) struct Probe<'a> {
    words: Vec<&'a str>,
}

/// A struct's own members.
#[derive(Clone)]
struct Members(Rc<[NestedMember<Members>]>);

/// The compiler's own words begin with two underscores, or with one and a capital.
fn may_name_a_member(word: &str) -> bool {
    let rest = word.strip_prefix('_').unwrap_or_default();
    is_word(word) && word.is_ascii() && !rest.starts_with(|c: char| c == '_' || c.is_uppercase())
}

impl<'a> Probe<'a> {
    pub fn new(source: &'a str) -> Self {
        let (mut within, mut outside) = (Vec::new(), Vec::new());
        let (mut depth, mut in_head) = (0_usize, false);
        for pair in words_and_marks(source).windows(2) {
            match *pair {
                ["struct" | "class", _] => in_head = true,
                [";", _] => in_head = false,
                ["{", _] if in_head || depth > 0 => (depth, in_head) = (depth + 1, false),
                ["}", _] => depth = depth.saturating_sub(1),
                [word, next] if may_name_a_member(word) && next != "(" => {
                    if depth > 0 { &mut within } else { &mut outside }.push(word);
                }
                _ => {}
            }
        }
        // A word outside every struct names a member only through a macro, so those come last.
        let mut seen: BTreeSet<_> = KEYWORDS.split_whitespace().collect();
        let words = within.into_iter().chain(outside).filter(|word| seen.insert(word));
        Self { words: words.take(MAX_WORDS).collect() }
    }

    /// What goes between signature.cuh and the source.
    pub fn text(&self) -> String {
        let mut text = format!("{}namespace tercet_signature {{\n", include_str!("layout.cuh"));
        for (at, word) in self.words.iter().enumerate() {
            text += &format!("#ifndef {word}\nTERCET_WORD({at}, {word})\n#endif\n");
            text += &format!("template <class> __device__ List<> {word}_tercet(...);\n");
        }
        // Adding to a long list is slow, so the words are summed in groups first.
        let group = |words: &[&str]| {
            let terms: Vec<_> = words.iter().map(|word| format!("{word}_tercet<T>(0)")).collect();
            format!("\n+ ({})", terms.join(" + "))
        };
        let sum: String = self.words.chunks(32).map(group).collect();
        text + &format!(
            "template <class T> struct Members<T, true> {{ typedef decltype(List<>(){sum}) list; }};\n}}\n"
        )
    }

    /// The name expression whose mangled form is the answer.
    pub fn question(entry: &str) -> String {
        format!(
            "tercet_signature::tercet_name<decltype(tercet_signature::tercet_layouts(&{entry}))>"
        )
    }

    /// Gives each struct among `params` the layout that `answer` describes.
    pub fn apply(&self, answer: &str, params: &mut [Param]) {
        let mut codes = codes(answer).unwrap_or_default().into_iter();
        for param in params {
            let Some(root) = codes.next().and_then(|_| self.member("", &mut codes, 0)) else {
                return;
            };
            if let Some(Type::Record(_)) = param.kind.item() {
                param.layout = flatten_members(root, |Members(members)| members.to_vec());
            }
        }
    }

    /// Reads a member, from after its word.
    fn member(
        &self,
        name: &str,
        codes: &mut impl Iterator<Item = u64>,
        depth: usize,
    ) -> Option<NestedMember<Members>> {
        let [offset, size] = [(); 2].map(|()| u32::try_from(codes.next()?).ok());
        let (code, mut members) = (codes.next().filter(|_| depth < MAX_NESTING)?, Vec::new());
        while let Some(word) = codes.next().filter(|&word| word != END) {
            members.push(self.member(self.words.get(word as usize)?, codes, depth + 1)?);
        }
        let (element, members) = match decode_type(code)? {
            Type::Number(element) | Type::Vector { element, .. } => (element, None),
            Type::Record(size) => (Element::Record(size), Some(Members(members.into()))),
            Type::Void => return None,
        };
        let member = Member::new(name, offset?, element, size?.checked_div(element.size())?);
        Some((Member { is_enum: code & ENUM != 0, ..member }, members))
    }
}
