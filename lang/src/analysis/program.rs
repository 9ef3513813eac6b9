//! Finds one kernel, and the functions that it reaches by calls.
//!
//! # Guarantee
//!
//! Every function that the kernel reaches has a body, and none is recursive.

use crate::error::{Error, Result, outside_subset};
use crate::limits::MOST_NESTING;
use crate::tree::{Definition, FunctionId, Module, Prototype};
use std::collections::HashMap;

/// One kernel of a module, with all that it calls.
pub(crate) struct Program<'a> {
    pub module: &'a Module,
    pub kernel: Definition<'a>,
    /// Each after those that it calls, so the kernel is last.
    pub functions: Vec<Definition<'a>>,
}

impl<'a> Program<'a> {
    /// The kernel `entry` of the file `origin`.
    pub fn of(module: &'a Module, origin: &str, entry: &str) -> Result<Self> {
        let prototypes = module.functions.iter().map(|(id, function)| (id, &function.prototype));
        let kernels: Vec<_> = prototypes.filter(|(_, prototype)| prototype.is_kernel).collect();
        let Some(&(id, _)) = kernels.iter().find(|(_, kernel)| *kernel.name == *entry) else {
            let kernels = kernels.iter().map(|(_, kernel)| kernel.name.to_string()).collect();
            return Err(Error::NoSuchKernel {
                origin: origin.into(),
                entry: entry.into(),
                kernels,
            });
        };
        let mut search = Search { module, visits: HashMap::new(), finished: Vec::new() };
        let kernel = search.visit(id, 0)?;
        Ok(Self { module, kernel, functions: search.finished })
    }

    /// The kernel and every function that is no kernel, reached or not, in the source's order.
    pub fn all_but_other_kernels(&self) -> Vec<Definition<'a>> {
        let all = self.module.functions.iter().filter_map(|(id, _)| self.module.definition(id));
        let mut kept: Vec<_> = all
            .filter(|function| function.id == self.kernel.id || !function.prototype.is_kernel)
            .collect();
        kept.sort_by_key(|function| function.body.expressions.start());
        kept
    }
}

enum Visit {
    Begun,
    Finished,
}

/// A depth-first search of the calls.
struct Search<'a> {
    module: &'a Module,
    visits: HashMap<FunctionId, Visit>,
    finished: Vec<Definition<'a>>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, id: FunctionId, depth: usize) -> Result<Definition<'a>> {
        let Prototype { name, position, .. } = &self.module.functions[id].prototype;
        let Some(function) = self.module.definition(id) else {
            return position.refuse(format!("`{name}` is called, but never defined"));
        };
        match self.visits.get(&id) {
            Some(Visit::Finished) => return Ok(function),
            Some(Visit::Begun) => {
                return position.refuse(outside_subset(&format!("recursion, as in `{name}`,")));
            }
            None if depth > MOST_NESTING => {
                return position.refuse(format!("calls nest more than {MOST_NESTING} deep"));
            }
            None => self.visits.insert(id, Visit::Begun),
        };
        for callee in self.module.callees(function) {
            self.visit(callee, depth + 1)?;
        }
        self.visits.insert(id, Visit::Finished);
        self.finished.push(function);
        Ok(function)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{refusal, with_program};

    #[test]
    fn reached_functions_come_once_and_after_their_callees() {
        let text = "int leaf(void); int unused(void) { return unused(); }
            int middle(void) { return leaf() + leaf(); }
            kernel void k(void) { middle(); leaf(); }
            int leaf(void) { return 1; }";
        with_program(text, |program| {
            let names: Vec<_> = program.functions.iter().map(|it| &*it.prototype.name).collect();
            assert_eq!(names, ["leaf", "middle", "k"]);
        });
    }

    #[test]
    fn a_missing_kernel_is_refused_with_the_names_of_the_others() {
        let message = refusal("void k(void) {} kernel void a(void) {} kernel void b(void) {}");
        assert_eq!(message, "k.cl: error: there is no __kernel named `k`; it has `a`, `b`");
    }

    #[test]
    fn a_long_chain_of_calls_is_refused() {
        let chain: String = (1..200).map(|n| format!("void f{n}() {{ f{}(); }}", n - 1)).collect();
        let message = refusal(&format!("void f0() {{}} {chain} kernel void k() {{ f199(); }}"));
        assert!(message.contains("calls nest more than 100 deep"), "{message}");
    }
}
