//! Asks the compiler where the members of an OpenCL kernel's structs lie, and what they hold.

use super::declarations::BRANCH_MACRO;
use super::structs::{self, Struct};
use super::types::{BuiltIn, PROBE, built_in, preamble};
use tercet_core::{Element, Member, StructLayout};
use tercet_lang::{NestedMember, flatten_members};

/// What the compiler says of a parameter or a member: its offset, its size, the number of its type
/// or of its array's items, and whether that is an enum. The numbers count from 1 through
/// [`built_in`] and on through the structs, with 0 for any other type.
type Answer = [u32; 4];

/// A type that has members of its own.
#[derive(Clone, Copy)]
enum Compound {
    /// The struct at this index.
    Struct(usize),
    /// A vector of three, which has the size of four.
    Triple(Element),
}

/// A program that describes some types of a source.
pub(super) struct Probe {
    pub text: String,
    /// One for each of the types, and then for each struct one for itself and one for each member.
    pub answers: Vec<Answer>,
    types: usize,
    structs: Vec<Struct>,
}

impl Probe {
    pub fn new(source: &str, types: &[&str]) -> Self {
        let (mut text, structs) = structs::find(source, types);
        text += &preamble(types.iter().copied());
        text +=
            "enum tercet_unsigned { tercet_one = 1 };\nenum tercet_signed { tercet_less = -1 };\n";

        let is_compiled = |branch| format!("defined {BRANCH_MACRO}{branch}");
        let plain = built_in().map(|it| (it.condition(true).to_owned(), it.name));
        let own = structs.iter().map(|it| (is_compiled(it.branch), it.spelling.clone()));
        let mut number = String::new();
        for (at, (condition, spelling)) in (1..).zip(plain.chain(own)) {
            let test = format!("(TERCET_SAME(T, {spelling}) || TERCET_SAME(T, {spelling}[]))");
            text += &format!("#if {condition}\n#define TERCET_IS_{at}(T) {test}\n");
            text += &format!("#else\n#define TERCET_IS_{at}(T) 0\n#endif\n");
            number += &format!("TERCET_IS_{at}(T) ? {at} : ");
        }
        text += &format!(
            "#define TERCET_SAME __builtin_types_compatible_p
#define TERCET_ENUM(T, of, other) (TERCET_SAME(T, of) && !TERCET_SAME(T, enum other))
#define TERCET_TELL(at, offset, size, T) \\
tercet_out[4 * at] = offset, tercet_out[4 * at + 1] = size, tercet_out[4 * at + 2] = {number}0, \\
tercet_out[4 * at + 3] = TERCET_ENUM(T, uint, tercet_unsigned) || TERCET_ENUM(T, int, tercet_signed)
__kernel void {PROBE}(__global uint* tercet_out) {{\n"
        );

        let whole = |spelling: &str| format!("0, sizeof({spelling}), {spelling}");
        let mut questions: Vec<_> = types.iter().map(|it| ("1".into(), whole(it))).collect();
        for Struct { spelling, branch, members, .. } in &structs {
            questions.push((is_compiled(*branch), whole(spelling)));
            questions.extend(members.iter().map(|member| {
                let (name, subscripts) = (&member.name, &member.subscripts);
                let (offset, it) = (
                    format!("__builtin_offsetof({spelling}, {name})"),
                    format!("(({spelling}*)0)->{name}"),
                );
                let condition =
                    format!("{} && {}", is_compiled(*branch), is_compiled(member.branch));
                (condition, format!("{offset}, sizeof({it}), __typeof__({it}{subscripts})"))
            }));
        }
        for (at, (condition, question)) in questions.iter().enumerate() {
            text += &format!("#if {condition}\nTERCET_TELL({at}, {question});\n");
            text += &format!("#else\ntercet_out[4 * {at} + 2] = 0;\n#endif\n");
        }
        let answers = vec![Answer::default(); questions.len()];
        Self { text: text + "}\n", answers, types: types.len(), structs }
    }

    /// The layout of each of the types, once the answers are filled in.
    pub fn layouts(&self) -> Vec<Option<StructLayout>> {
        let (roots, mut rest) = self.answers.split_at(self.types);
        let by_struct = self.structs.iter().map_while(|it| rest.split_off(..=it.members.len()));
        let (by_struct, built_in): (Vec<_>, Vec<_>) = (by_struct.collect(), built_in().collect());
        let member =
            |name: &str, &[offset, size, number, is_enum]: &Answer| -> Option<NestedMember<_>> {
                let at = number.checked_sub(1)? as usize;
                let (element, compound) = match built_in.get(at) {
                    Some(&BuiltIn { element, width: 3, .. }) => {
                        (Element::Record(4 * element.size()), Some(Compound::Triple(element)))
                    }
                    Some(plain) => (plain.element, None),
                    None => {
                        let at = at - built_in.len();
                        let [_, size, ..] = *by_struct.get(at)?.first()?;
                        (Element::Record(size), Some(Compound::Struct(at)))
                    }
                };
                let member = Member::new(name, offset, element, size.checked_div(element.size())?);
                Some((Member { is_enum: is_enum != 0, ..member }, compound))
            };
        let members_of = |compound: &Compound| match *compound {
            Compound::Triple(element) => vec![(Member::new("", 0, element, 3), None)],
            Compound::Struct(at) => {
                let declared = self.structs.get(at).into_iter().flat_map(|it| &it.members);
                let answers =
                    by_struct.get(at).into_iter().flat_map(|by_struct| by_struct.iter().skip(1));
                declared.zip(answers).filter_map(|(it, answer)| member(&it.name, answer)).collect()
            }
        };
        roots.iter().map(|root| flatten_members(member("", root)?, members_of)).collect()
    }
}
