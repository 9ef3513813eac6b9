//! Reads declarations of variables, tables and functions.

use super::expression::Expr;
use super::local_memory::{self, Local};
use super::parser::{Function, Parser, Symbol};
use super::specifier::Specifiers;
use super::statement::Context;
use super::token::{Result, Token};
use super::types::{Kind, Qualifiers, Space, Type};
use super::uses;
use super::{Target, outside};
use crate::Feature::{LocalMemory, SecondLocalParameter};
use tercet_core::Element;

/// A GPU gives a work-item little more, and a CPU lane keeps it on its stack.
const LARGEST_PRIVATE: u64 = 64 << 10;

impl Parser {
    /// Reads a whole file. `entry` is translated under the name `symbol`.
    pub fn file(&mut self, entry: &str, symbol: &str) -> Result<()> {
        while !self.at_end() {
            if self.eat(";") {
                continue;
            }
            let specifiers = self.specifiers()?;
            if self.eat(";") {
                continue;
            }
            let (name, declared) = self.named_declarator(&specifiers.base)?;
            if !specifiers.is_typedef && self.eat("(") {
                let is_entry = specifiers.is_kernel && name.is(entry);
                let emitted = if is_entry { symbol.into() } else { self.fresh_name(&name.text) };
                let (is_kernel, params) = (specifiers.is_kernel, self.parameters()?);
                let result = declared.kind.into();
                self.interior.is_off = self.dialect != Target::C || (is_kernel && !is_entry);
                self.function(Function { name, emitted, is_kernel, result, params, body: None })?;
            } else {
                self.variables(&specifiers, name, declared, false)?;
            }
        }
        Ok(())
    }

    fn parameters(&mut self) -> Result<Vec<(Option<Token>, Type)>> {
        if self.peek().is("void") && self.peek_past(1).is(")") {
            self.take();
        }
        let mut params = Vec::new();
        while !self.eat(")") {
            if !params.is_empty() {
                self.expect(",")?;
            }
            let base = self.plain_specifiers()?;
            let (name, mut param) = self.declarator(&base)?;
            if matches!(param.kind, Kind::Array(..)) {
                param = param.decayed();
            }
            if param.size() == 0 || param.qualifiers.space != Space::Private {
                return self.refuse(format!("a parameter cannot have the type {param}"));
            }
            params.push((name, param));
        }
        Ok(params)
    }

    fn check_kernel(&self, kernel: &Function) -> Result<()> {
        if kernel.result.kind != Kind::Void {
            return kernel.name.place.refuse("a kernel must return void");
        }
        for (name, param) in &kernel.params {
            let place = &name.as_ref().unwrap_or(&kernel.name).place;
            let passed = param.pointee().unwrap_or(param);
            if param.pointee().is_some_and(|to| to.qualifiers.space == Space::Private) {
                return place.refuse("a kernel's pointer must be __global, __constant or __local");
            }
            let is_array = matches!(passed.kind, Kind::Array(..));
            if is_array || passed.has_pointer() || passed.number() == Some(Element::Bool) {
                return place.refuse(format!(
                    "a kernel cannot take {param}: it takes numbers other than bool, structs that \
                     hold no pointer, and pointers to those"
                ));
            }
        }
        Ok(())
    }

    /// Declares a function, and reads its body if one follows.
    fn function(&mut self, mut function: Function) -> Result<()> {
        let name = function.name.clone();
        if function.is_kernel {
            self.check_kernel(&function)?;
        }
        let result = &function.result;
        if matches!(result.kind, Kind::Array(..))
            || (result.size() == 0 && result.kind != Kind::Void)
        {
            return self.refuse(format!("a function cannot return {result}"));
        }
        let defines = !self.eat(";");
        let index = match self.lookup(&name.text) {
            Some(&Symbol::Function(index)) => index,
            _ => {
                self.bind(&name, Symbol::Function(self.functions.len()))?;
                self.functions.len()
            }
        };
        if let Some(earlier) = self.functions.get(index) {
            let shape = |of: &Function| {
                let params: Vec<_> = of.params.iter().map(|(_, param)| param.decayed()).collect();
                (of.is_kernel, of.result.clone(), params)
            };
            if shape(earlier) != shape(&function) || (defines && earlier.body.is_some()) {
                let problem = format!("`{}` conflicts with {}", name.text, earlier.name.place);
                return name.place.refuse(problem);
            }
            function.emitted.clone_from(&earlier.emitted);
        } else {
            let (emitted, params) = (function.emitted.clone(), function.params.clone());
            let result = function.result.clone();
            self.functions.push(Function { name, emitted, result, params, body: None, ..function });
        }
        if defines {
            self.scoped(|parser| parser.definition(&function))?;
            function.body = Some(std::mem::take(&mut self.body));
            if let Some(slot) = self.functions.get_mut(index) {
                *slot = function;
            }
        }
        Ok(())
    }

    fn definition(&mut self, function: &Function) -> Result<()> {
        let mut params = Vec::new();
        if self.dialect == Target::C {
            params.push("const tc_item *tc_here".to_owned());
        }
        for (at, (name, param)) in function.params.iter().enumerate() {
            let Some(name) = name else { return self.refuse("a parameter lacks its name") };
            let emitted = self.fresh_name(&name.text);
            let declaration = param.declare(&emitted, self.dialect);
            let is_local = param.pointee().is_some_and(|to| to.qualifiers.space == Space::Local);
            let is_local = is_local && function.is_kernel;
            if !is_local || self.dialect == Target::OpenCl {
                params.push(declaration);
            } else if self.dialect == Target::C {
                self.body.lacks.get_or_insert(uses(LocalMemory, &name.place));
            } else if !self.body.locals.is_empty() {
                self.body.lacks.get_or_insert(uses(SecondLocalParameter, &name.place));
            }
            self.body
                .locals
                .extend(is_local.then(|| Local::parameter(&emitted, param, self.dialect)));

            self.feed_parameter(&emitted, function, at);
            if function.is_kernel && !self.interior.is_off {
                self.footprint.add_parameter(&emitted, param);
            }
            self.bind(name, Symbol::Variable(param.clone(), emitted))?;
        }
        if self.dialect == Target::OpenCl {
            params.extend(self.body.locals.iter().map(Local::size_parameter));
        }
        let params = if params.is_empty() { "void".into() } else { params.join(", ") };
        let head =
            function.result.declare(&format!("{}({params})", function.emitted), self.dialect);
        let linkage = match (self.dialect, function.is_kernel) {
            (Target::C, _) => "TC_INLINE",
            (Target::OpenCl, true) => "__kernel",
            (Target::Cuda, true) => "extern \"C\" __global__",
            (dialect, false) => dialect.helper_linkage(),
        };

        self.write(&function.name.place, &format!("{linkage} {head} {{ "));
        let start = self.body.text.len();
        self.expect("{")?;
        let context = Context::of(function);
        while !self.eat("}") {
            self.block_item(&context, function.is_kernel)?;
        }
        self.body.text.insert_str(start, &local_memory::opening(&self.body.locals, self.dialect));
        if function.result.kind != Kind::Void {
            // Running off the end gives zero, where C would give anything.
            let zero = function.result.declare("tc_zero", self.dialect);
            self.body.text += &format!("{zero} = {{0}}; return tc_zero;");
        }
        self.body.text += "}\n";
        Ok(())
    }

    /// A declaration inside a function.
    pub fn declaration(&mut self, tops_kernel: bool) -> Result<()> {
        let specifiers = self.specifiers()?;
        if self.eat(";") {
            return Ok(());
        }
        let (name, declared) = self.named_declarator(&specifiers.base)?;
        self.variables(&specifiers, name, declared, tops_kernel)
    }

    /// The rest of a declaration, after its first declarator.
    fn variables(
        &mut self,
        specifiers: &Specifiers,
        mut name: Token,
        mut declared: Type,
        tops_kernel: bool,
    ) -> Result<()> {
        loop {
            let lasts = specifiers.is_static || self.scopes.len() == 1;
            if specifiers.is_kernel {
                return self
                    .refuse(format!("`{}` is marked as a kernel, but is no function", name.text));
            } else if specifiers.is_typedef {
                if let Kind::Struct(record) = &declared.kind {
                    record.name.get_or_init(|| name.text.clone());
                }
                self.bind(&name, Symbol::Type(declared))?;
            } else if lasts || declared.qualifiers.space == Space::Constant {
                self.table(&name, &declared)?;
            } else {
                self.variable(&name, declared, tops_kernel)?;
            }
            if !self.eat(",") {
                return self.expect(";");
            }
            (name, declared) = self.named_declarator(&specifiers.base)?;
        }
    }

    /// Read-only data that lasts for the whole launch.
    fn table(&mut self, name: &Token, declared: &Type) -> Result<()> {
        let Qualifiers { constant, space, .. } = declared.qualifiers;
        if !constant || !matches!(space, Space::Private | Space::Constant) || declared.has_pointer()
        {
            return self.refuse(format!(
                "`{}` outlives a work-item, so it must be __constant and hold no pointer",
                name.text
            ));
        }
        self.expect("=")?;
        let mut table = declared.qualified(Qualifiers { space: Space::Constant, ..<_>::default() });
        self.in_table = true;
        let values = self.initialiser(&mut table)?.text;
        self.in_table = false;
        let emitted = self.fresh_name(&name.text);
        let storage = match self.dialect {
            Target::C => "static ",
            Target::OpenCl => "",
            Target::Cuda => "static __device__ ",
        };
        self.preamble +=
            &format!("{storage}{} = {values};\n", table.declare(&emitted, self.dialect));
        self.bind(name, Symbol::Variable(table, emitted))
    }

    fn variable(&mut self, name: &Token, mut declared: Type, tops_kernel: bool) -> Result<()> {
        let emitted = self.fresh_name(&name.text);
        // C would let the initialiser read the variable itself; here it is plainly an error.
        let value = match declared.qualifiers.space {
            Space::Private if self.eat("=") => {
                self.being_declared.push(name.text.clone());
                let value = self.initialiser(&mut declared)?;
                self.being_declared.pop();
                self.feed(&emitted, &value);
                format!(" = {}", value.text)
            }
            Space::Private => " = {0}".into(),
            Space::Local
                if tops_kernel && !self.peek().is("=") && !declared.qualifiers.constant =>
            {
                if self.dialect == Target::C {
                    self.body.lacks.get_or_insert(uses(LocalMemory, &name.place));
                }
                String::new()
            }
            Space::Local => {
                return self.refuse(
                    "a __local variable is declared in a kernel's outermost block, with no value",
                );
            }
            _ => return self.refuse("only what a pointer points to can be __global"),
        };
        if declared.size() == 0 {
            return self.refuse(format!("`{}` has an incomplete type", name.text));
        }
        if declared.qualifiers.space == Space::Private && declared.size() > LARGEST_PRIVATE {
            let most = LARGEST_PRIVATE >> 10;
            return self.refuse(format!("a private variable may have at most {most} KiB"));
        }
        if declared.qualifiers.space == Space::Local {
            self.body.locals.push(Local::variable(&emitted, &declared, self.dialect));
        } else {
            self.write(
                &name.place,
                &format!("{}{value};", declared.declare(&emitted, self.dialect)),
            );
        }
        self.bind(name, Symbol::Variable(declared, emitted))
    }

    /// Reads a value for `target`, and gives an array of open length its length.
    fn initialiser(&mut self, target: &mut Type) -> Result<Expr> {
        if !self.eat("{") {
            if matches!(target.kind, Kind::Array(..)) {
                return self.unexpected("`{`");
            }
            let value = self.assignment()?;
            if self.in_table && !value.is_literal {
                return self.refuse("a __constant's value must be made of literals and macros");
            }
            return self.converted(value, target);
        }
        if target.size() > 0 && self.peek().is("0") && self.peek_past(1).is("}") {
            self.take();
            self.take();
            return Ok(Expr::new("{0}".into(), target.clone()));
        }
        let values = self.nested(|parser| parser.members(target))?;
        self.eat(",");
        if !self.eat("}") {
            return self.refuse(format!("expected `}}` after all the values of {target}"));
        }
        Ok(Expr::new(values, target.clone()))
    }

    /// Reads as many values of a list as `target` takes.
    fn members(&mut self, target: &mut Type) -> Result<String> {
        let mut values = Vec::new();
        loop {
            let at = values.len();
            let member = match &target.kind {
                Kind::Array(item, len) => (*len == 0 || *len > at as u64).then(|| (**item).clone()),
                Kind::Struct(_) => {
                    target.layout().and_then(|of| of.fields.get(at)).map(|field| field.1.clone())
                }
                _ => (at == 0).then(|| target.clone()),
            };
            let goes_on = at == 0 || (self.peek().is(",") && !self.peek_past(1).is("}"));
            let Some(mut member) = member.filter(|_| goes_on) else { break };
            if at > 0 {
                self.take();
            }
            if self.peek().is(".") || self.peek().is("[") {
                return self.peek().place.refuse(outside("a designated initialiser"));
            }
            // The braces around an inner array may be left out.
            values.push(match member.kind {
                Kind::Array(..) if !self.peek().is("{") => {
                    self.nested(|p| p.members(&mut member))?
                }
                _ => self.initialiser(&mut member)?.text,
            });
        }
        if let Kind::Array(item, 0) = &target.kind {
            *target = self.within_limits(Kind::Array(item.clone(), values.len() as u64).into())?;
        }
        match target.kind {
            _ if values.is_empty() => self.refuse(format!("{target} is incomplete")),
            Kind::Array(..) | Kind::Struct(_) => Ok(format!("{{{}}}", values.join(", "))),
            _ => Ok(values.concat()),
        }
    }
}
