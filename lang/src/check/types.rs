//! Makes types, and declares their names: typedefs, structs and enums.

use super::Checker;
use super::scope::Symbol;
use crate::error::{Result, outside_subset};
use crate::limits::{LARGEST_TYPE, MOST_NESTING};
use crate::number::vector_named;
use crate::token::Token;
use crate::tree::{Global, Layout, Qualifiers, Shape, Space, Struct, Type, TypeKind};
use std::cell::OnceCell;
use std::rc::Rc;
use tercet_core::Element::I32;

impl Checker {
    /// The type that a name stands for here. The source may declare a vector type's name anew.
    pub fn type_named(&self, name: &str) -> Option<Type> {
        match self.scopes.lookup(name) {
            Some(Symbol::Type(ty)) => Some(ty.clone()),
            Some(_) => None,
            None => vector_named(name).map(|(element, width)| Type::of_width(element, width)),
        }
    }

    pub fn declare_typedef(&mut self, name: &Token, ty: Type) -> Result<()> {
        if let TypeKind::Struct(declared) = &ty.kind {
            declared.name.get_or_init(|| name.text.clone());
        }
        self.scopes.bind(name, Symbol::Type(ty))
    }

    pub fn qualified(&self, ty: &Type, more: Qualifiers) -> Result<Type> {
        let spaces = [ty.qualifiers.space, more.space];
        if spaces.contains(&Space::Private) || spaces == [more.space; 2] {
            return Ok(ty.qualified(more));
        }
        self.refuse("this type has two address spaces")
    }

    pub fn pointer_to(&self, pointee: Type) -> Result<Type> {
        if pointee.size() == 0 && !pointee.is_void() {
            let pointer = format!("a pointer to {pointee} before its definition");
            return self.refuse(outside_subset(&pointer));
        }
        self.within_limits(pointee.pointer())
    }

    /// A length of 0 is left for an initialiser to give.
    pub fn array_of(&self, item: Type, len: u64) -> Result<Type> {
        if item.size() == 0 {
            return self.refuse(format!("there can be no array of {item}"));
        }
        self.within_limits(TypeKind::Array(item.into(), len).into())
    }

    /// Every type that a declaration makes passes through here, so code may recurse over types.
    pub fn within_limits(&self, ty: Type) -> Result<Type> {
        if ty.depth() > MOST_NESTING {
            return self.refuse(format!("this type nests more than {MOST_NESTING} deep"));
        }
        if ty.size() > LARGEST_TYPE {
            return self.refuse(format!("a type may have at most {} MiB", LARGEST_TYPE >> 20));
        }
        Ok(ty)
    }

    /// The struct that `tag` names, or a new one. A definition hides a struct of an outer scope.
    pub fn declare_struct(&mut self, tag: Option<&Token>, is_defined: bool) -> Result<Rc<Struct>> {
        let known = tag.and_then(|tag| match is_defined {
            true => self.scopes.lookup_innermost(&tag.text),
            false => self.scopes.lookup(&tag.text),
        });
        let declared = match known {
            Some(Symbol::Type(Type { kind: TypeKind::Struct(known), .. })) => known.clone(),
            _ => Rc::new(Struct {
                unique_name: self.unique_name("struct"),
                name: tag.map_or_else(OnceCell::new, |tag| tag.text.clone().into()),
                layout: OnceCell::new(),
            }),
        };
        if let Some(tag) = tag {
            self.scopes.bind(tag, Symbol::Type(TypeKind::Struct(declared.clone()).into()))?;
        }
        Ok(declared)
    }

    pub fn check_field(&self, name: &Token, ty: &Type) -> Result<()> {
        let innermost = ty.innermost();
        if ty.size() == 0 || (innermost.size() == 0 && !innermost.is_void()) {
            return self.refuse(format!("the field `{}` has an incomplete type", name.text));
        }
        if ty.qualifiers.is_const || ty.qualifiers.space != Space::Private {
            return self.refuse(outside_subset("a field that is const or has an address space"));
        }
        Ok(())
    }

    pub fn define_struct(
        &mut self,
        declared: &Rc<Struct>,
        fields: Vec<(Rc<str>, Type)>,
        shape: Shape,
    ) -> Result<()> {
        let layout = Layout::of(fields, shape);
        // Compilers differ in what becomes of the bytes that a smaller member leaves out.
        let is_whole = |(_, ty): &(_, Type)| ty.size() == layout.size && !ty.has_pointer();
        if shape.is_union && !layout.fields.iter().all(is_whole) {
            return self.refuse(outside_subset("a union with a pointer, or of unequal sizes,"));
        }
        self.module.reinterprets |= shape.is_union;
        if declared.layout.set(layout).is_err() {
            let ty = Type::from(TypeKind::Struct(declared.clone()));
            return self.refuse(format!("{ty} is defined twice"));
        }
        self.module.globals.push(Global::Struct(declared.clone()));
        Ok(())
    }

    /// An enum is an `int`, and its names are constants.
    pub fn declare_enum(&mut self, tag: &Token) -> Result<()> {
        self.scopes.bind(tag, Symbol::Type(I32.into()))
    }

    pub fn declare_enumerator(&mut self, name: &Token, value: i128) -> Result<()> {
        if i32::try_from(value).is_err() {
            return self.refuse(format!("`{}` does not fit an int", name.text));
        }
        self.scopes.bind(name, Symbol::Enumerator(value))
    }
}
