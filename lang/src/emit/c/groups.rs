//! A kernel that has barriers or `__local` memory runs one work-group at a time, in groups.h.
//!
//! The barriers cut the kernel into *regions*: region 1 starts at the top, and each further one just
//! after a barrier. The kernel's function runs one work-item from the start of a region to the next
//! barrier, and returns the number of the region that starts there, or 0 at the end. Each region has
//! a loop of its own over the work-items, in which the compiler keeps only that region's code.
//!
//! A function that reaches a barrier is written out at each of its calls.

use super::simd::Simd;
use super::{KERNEL, SYNTAX, argument_name, arguments, inlining};
use crate::analysis::{
    Barriers, LocalMemory, Program, Storage, Storages, Uniformity, local_memory, refuse_lockstep,
};
use crate::emit::dialect::{Dialect, identifier};
use crate::emit::piece::{Piece, pieces};
use crate::emit::variants::Variant;
use crate::emit::writer::{Writer, marked_line};
use crate::error::Result;
use crate::launch::{GroupLimits, Mistake};
use crate::tree::{Definition, ExprId, Space, Statement, StatementKind, Type, VariableId};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

/// A group's memory is on the stack of a thread that has 2 MiB.
const MOST_LOCAL_BYTES: u64 = 512 << 10;
const MOST_SAVED_BYTES: u64 = 1 << 20;
const MOST_ITEMS: u64 = 4096;

/// What the variants share.
pub(super) struct Groups<'a> {
    program: &'a Program<'a>,
    simd: &'a Simd<'a>,
    barriers: Barriers<'a>,
    locals: Vec<LocalMemory<'a>>,
    storages: Storages,
    /// The calls that wait and give a value, each with a number. A work-item saves that value.
    results: BTreeMap<ExprId, usize>,
    may_diverge: bool,
    pub limits: GroupLimits,
}

impl<'a> Groups<'a> {
    /// `None` if the kernel's work-items share nothing.
    pub fn of(program: &'a Program<'a>, simd: &'a Simd<'a>) -> Result<Option<Self>> {
        let (module, barriers, locals) =
            (program.module, Barriers::of(program), local_memory(program));
        if locals.is_empty() && !barriers.in_function(program.kernel.id) {
            return Ok(None);
        }
        barriers.check_inlining(program)?;
        refuse_lockstep(program, &barriers)?;
        let uniformity = Uniformity::of(program, &barriers);
        let storages = Storages::of(program, &barriers, &uniformity);
        let all = barriers.functions(program).into_iter().flat_map(|it| module.expressions_in(it));
        let calls = all.filter(|(_, expr)| barriers.waits(expr) && !expr.ty.is_void());
        let results: BTreeMap<_, _> = calls.map(|(id, _)| id).zip(0..).collect();

        let saved = storages.of.iter().filter(|it| *it.1 == Storage::PerItem);
        let saved = saved.map(|(id, _)| &module.variables[*id].ty);
        let item_bytes: u64 =
            saved.chain(results.keys().map(|id| &module.expressions[*id].ty)).map(Type::size).sum();
        let size = MOST_ITEMS.min(MOST_SAVED_BYTES / item_bytes.max(1)) as u32;
        let local_memory =
            MOST_LOCAL_BYTES.checked_sub(locals.iter().filter_map(|it| it.size).sum());
        let Some(local_memory) = local_memory.filter(|_| size > 0) else {
            let position = &program.kernel.prototype.position;
            return position.lacks("over 512 KiB of `__local` variables, or 1 MiB of private ones");
        };
        let (may_diverge, limits) = (uniformity.may_diverge, GroupLimits { size, local_memory });
        Ok(Some(Self { program, simd, barriers, locals, storages, results, may_diverge, limits }))
    }

    /// A variant's functions, and its loop.
    pub fn write(&self, variant: &Variant<'_>) -> (String, String) {
        let (Program { module, kernel, functions }, regions) = (self.program, Regions::new(self));
        let writer = Writer::new(module, &SYNTAX, &regions, variant, KERNEL);
        let plain = Writer::new(module, &SYNTAX, self.simd, variant, KERNEL);
        let text = |function: &Definition<'_>| match function.id {
            id if id == kernel.id => regions.kernel(&writer),
            id if self.barriers.in_function(id) => String::new(),
            _ => plain.function(*function),
        };
        let (texts, count): (Vec<_>, _) =
            (functions.iter().map(text).collect(), regions.count.get());
        let cases: String = (1..=count).map(|region| format!("TC_REGION({region}) ")).collect();
        let (storage, clear) = self.storage(&writer);
        let runner = format!(
            "#define TC_STORAGE {storage}\n#define TC_CLEAR {clear}\n#define TC_REGIONS {cases}\n\
             #define TC_STEP(from, at) {}\n{}",
            self.step(&writer),
            include_str!("groups.h")
        );
        (inlining(self.program, &texts, count) + &texts.concat(), runner)
    }

    fn stored(&self, wanted: Storage) -> impl Iterator<Item = VariableId> {
        self.storages.of.iter().filter(move |it| *it.1 == wanted).map(|it| *it.0)
    }

    /// The name and the item's type of each array that has an item for each work-item.
    fn saved(&self, writer: &Writer<'_>) -> Vec<(String, Type)> {
        let module = writer.module;
        let variables = self
            .stored(Storage::PerItem)
            .map(|id| (writer.name(id) + "_saved", &module.variables[id].ty));
        let results = self
            .results
            .iter()
            .map(|(id, at)| (format!("tc_result{at}"), &module.expressions[*id].ty));
        variables.chain(results).map(|(name, ty)| (name, ty.unqualified())).collect()
    }

    /// Declarations of the group's memory, and statements that clear it.
    fn storage(&self, writer: &Writer<'_>) -> (String, String) {
        let (mut storage, mut cleared) = (String::new(), Vec::new());
        for (name, ty) in self.saved(writer) {
            // Arrays that lie a power of two apart would compete for the same lines of the cache.
            let spare = 64 / ty.size();
            storage += &format!(
                "{}; ",
                writer.syntax.types.declare(&ty, &format!("{name}[items + {spare}]"))
            );
        }
        for local in &self.locals {
            let name = identifier(&local.variable.name);
            let declaration =
                match self.program.kernel.body.params.iter().position(|id| *id == local.id) {
                    Some(position) => format!("char {name}[{} + 1]", argument_name(position)),
                    None => writer.syntax.types.declare(&local.variable.ty.unqualified(), &name),
                };
            storage += &format!("{declaration} __attribute__((aligned(128))); ");
            cleared.push(name);
        }
        if self.may_diverge {
            storage += "char has_returned[items]; ";
            cleared.push("has_returned".into());
        }
        (
            storage,
            cleared
                .iter()
                .map(|name| format!("__builtin_memset(&{name}, 0, sizeof {name}); "))
                .collect(),
        )
    }

    /// Runs the work-item `at` through the region `from`, and sets `region` to the next.
    fn step(&self, writer: &Writer<'_>) -> String {
        let (kernel, variant) = (self.program.kernel, writer.variant);
        let mut args = vec!["&item".to_owned()];
        args.extend(variant.has.checks.then(|| "tc_check".into()));
        for (position, (name, _)) in arguments(self.program, variant).into_iter().enumerate() {
            let local = self
                .locals
                .iter()
                .find(|local| kernel.body.params.get(position) == Some(&local.id));
            args.push(
                local.map_or(name, |local| format!("(void *){}", identifier(&local.variable.name))),
            );
        }
        args.push("from, at, &now, &then".into());
        args.extend(
            self.local_variables()
                .map(|local| format!("(void *)&{}", identifier(&local.variable.name))),
        );
        args.extend(self.saved(writer).into_iter().map(|(name, _)| name));
        let call = format!("{}({})", writer.function_name(kernel.id), args.join(", "));
        if !self.may_diverge {
            return format!("region = {call};");
        }
        let site = variant.site(&kernel.prototype.position, Mistake::DivergentBarrier, false);
        format!(
            "if (!has_returned[at]) {{ const int own = {call}; has_returned[at] = !own; \
             if (own && region && own != region) tc_fault(tc_check, {site}, 0, 0, 0); \
             if (own) region = own; }}"
        )
    }

    fn local_variables(&self) -> impl Iterator<Item = &LocalMemory<'a>> {
        self.locals.iter().filter(|local| !local.is_parameter())
    }
}

/// Writes the kernel's function.
struct Regions<'a, 'b> {
    groups: &'b Groups<'a>,
    count: Cell<usize>,
    calls: Cell<usize>,
    /// The calls that are being written out, each with the number of the label at its end.
    open_calls: RefCell<Vec<(ExprId, usize)>>,
}

impl<'a, 'b> Regions<'a, 'b> {
    fn new(groups: &'b Groups<'a>) -> Self {
        Self { groups, count: Cell::new(1), calls: Cell::new(0), open_calls: RefCell::default() }
    }

    fn kernel(&self, writer: &Writer<'_>) -> String {
        let Groups { program, barriers, storages, .. } = self.groups;
        let (kernel, types) = (program.kernel, &writer.syntax.types);
        let own_type = |id: VariableId| writer.module.variables[id].ty.unqualified();
        let mut body = String::new();
        for &param in kernel.body.params.iter().filter(|param| storages.of.contains_key(param)) {
            body += &format!("{} = {}; ", writer.variable(param), writer.name(param));
        }
        writer.statements(&kernel.body.statements, &mut body);

        let (mut members, mut start, mut end) = (String::new(), String::new(), String::new());
        for id in self.groups.stored(Storage::Uniform) {
            let name = writer.variable(id);
            let declaration = types.declare(&own_type(id), &name);
            members += &format!("{declaration}; ");
            start += &format!("{declaration} = tc_now->{name}; ");
            end += &format!("tc_then->{name} = {name}; ");
        }
        for &(id, value) in &storages.recomputed {
            start += &format!("{} = {}; ", writer.declare(id), writer.expression(value));
        }
        start.extend(barriers.functions(program).into_iter().map(|it| writer.temporaries(it)));
        let jumps: String =
            (2..=self.count.get()).map(|at| format!("case {at}: goto tc_region{at}; ")).collect();

        let uniforms = format!("tc_uniforms_of{}", writer.variant.suffix());
        let mut params = writer.parameters(kernel);
        params
            .push(format!("int tc_from, int tc_at, const {uniforms} *tc_now, {uniforms} *tc_then"));
        let locals =
            self.groups.local_variables().map(|it| (writer.name(it.id), it.variable.ty.clone()));
        let memory = locals.chain(self.groups.saved(writer));
        params.extend(memory.map(|(name, ty)| types.declare(&ty, &format!("(*{name})"))));
        let head =
            format!("TC_INLINE int {}({}) {{", writer.function_name(kernel.id), params.join(", "));
        format!(
            "typedef struct {{ char none; {members}}} {uniforms};{}{}{start}int tc_next;\n\
             switch (tc_from) {{ {jumps}}}\n{{ {body} }}\nreturn 0;\ntc_wait: {end}return tc_next; }}\n",
            marked_line(&kernel.prototype.position, &head),
            writer.bounded_parameters(&kernel.body.params),
        )
    }

    /// Writes out a call that waits.
    fn call(&self, writer: &Writer<'_>, id: ExprId, text: &mut String) {
        let call = &writer.module.expressions[id];
        let Some(callee) = self.groups.barriers.callee(call) else {
            let region = self.count.replace(self.count.get() + 1) + 1;
            text.extend(call.operands().into_iter().map(|flags| writer.expression(flags) + "; "));
            return *text += &format!("tc_next = {region}; goto tc_wait; tc_region{region}:; ");
        };
        let label = self.calls.replace(self.calls.get() + 1);
        *text += "{ ";
        for (&param, arg) in callee.body.params.iter().zip(call.operands()) {
            *text += &self.initialisation(writer, param, Some(arg));
        }
        self.open_calls.borrow_mut().push((id, label));
        writer.statements(&callee.body.statements, text);
        self.open_calls.borrow_mut().pop();
        if let Some(result) = self.result(id) {
            *text += &format!("__builtin_memset(&{result}, 0, sizeof {result}); ");
        }
        *text += &format!("}} tc_end{label}:; ");
    }

    /// Where a work-item saves the value of a call that waits.
    fn result(&self, call: ExprId) -> Option<String> {
        self.groups.results.get(&call).map(|at| format!("tc_result{at}[tc_at]"))
    }

    /// Gives a variable its first value, or zeros.
    fn initialisation(&self, writer: &Writer<'_>, id: VariableId, value: Option<ExprId>) -> String {
        let value = value.map_or_else(|| "{0}".into(), |value| writer.expression(value));
        let (ty, place) = (writer.module.variables[id].ty.unqualified(), writer.variable(id));
        let first = writer.syntax.types.declare(&ty, "tc_first");
        match self.groups.storages.of.get(&id) {
            None => format!("{} = {value}; ", writer.declare(id)),
            Some(Storage::Recomputed) => String::new(),
            _ if ty.is_array() => format!(
                "{{ {first} = {value}; __builtin_memcpy({place}, tc_first, sizeof tc_first); }} "
            ),
            _ => format!("{{ {first} = {value}; {place} = tc_first; }} "),
        }
    }
}

impl Dialect for Regions<'_, '_> {
    fn variable(&self, id: VariableId, plain: String) -> String {
        match self.groups.storages.of.get(&id) {
            Some(Storage::PerItem) => plain + "_saved[tc_at]",
            Some(Storage::Uniform) => plain + "_uniform",
            _ if self.groups.local_variables().any(|local| local.id == id) => format!("(*{plain})"),
            _ => plain,
        }
    }

    fn replace(&self, writer: &Writer<'_>, statement: &Statement, text: &mut String) -> bool {
        for call in self.groups.barriers.calls_of(statement) {
            self.call(writer, call, text);
        }
        let line = match statement.kind {
            StatementKind::Declare(id) => match &writer.module.variables[id] {
                variable if variable.ty.qualifiers.space == Space::Local => return false,
                variable => self.initialisation(writer, id, variable.initialiser),
            },
            StatementKind::Return(value) => match self.open_calls.borrow().last() {
                Some(&(call, label)) => {
                    let assignment =
                        |(result, value)| format!("{result} = ({}); ", writer.expression(value));
                    let assignment =
                        self.result(call).zip(value).map(assignment).unwrap_or_default();
                    format!("{assignment}goto tc_end{label};")
                }
                None => "return 0;".into(),
            },
            _ => return false,
        };
        *text += &marked_line(&statement.position, &line);
        true
    }

    /// A call that waits has been made before its statement.
    fn rewrite(&self, id: ExprId, plain: Vec<Piece>) -> Vec<Piece> {
        match self.groups.barriers.waits(&self.groups.program.module.expressions[id]) {
            true => pieces![self.result(id).unwrap_or("(void)0".into())],
            false => self.groups.simd.rewrite(id, plain),
        }
    }
}
