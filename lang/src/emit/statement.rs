//! Writes statements. Each body gets braces, whether or not the source has them.

use super::writer::{Writer, marked_line};
use crate::token::UNROLL;
use crate::tree::{ExprId, Space, Statement, StatementKind, Unroll};

impl Writer<'_> {
    pub fn statements(&self, statements: &[Statement], text: &mut String) {
        statements.iter().for_each(|statement| self.statement(statement, text));
    }

    fn block(&self, statements: &[Statement], text: &mut String) {
        *text += "{";
        self.statements(statements, text);
        *text += "}";
    }

    fn statement(&self, whole: &Statement, text: &mut String) {
        if self.dialect.replace(self, whole, text) {
            return;
        }
        let Statement { kind, position } = whole;
        let line = |line: &str| marked_line(position, line);
        let expr = |id: &ExprId| self.expression(*id);
        let test = |condition: Option<&ExprId>| match (condition, self.dialect.loop_guard(whole)) {
            (Some(condition), "") => expr(condition),
            (Some(condition), guard) => format!("({}) && {guard}", expr(condition)),
            (None, guard) => guard.into(),
        };
        match kind {
            StatementKind::Empty => *text += &line(";"),
            StatementKind::Expression(id) => *text += &line(&(expr(id) + ";")),
            // The kernel's prologue declares work-group memory, in order to clear it.
            StatementKind::Declare(id)
                if self.module.variables[*id].ty.qualifiers.space == Space::Local => {}
            StatementKind::Declare(id) => *text += &line(&self.variable_definition(*id)),
            StatementKind::Block(body) => self.block(body, text),
            StatementKind::If { branches, otherwise } => {
                for (at, branch) in branches.iter().enumerate() {
                    *text += if at > 0 { " else " } else { "" };
                    *text += &marked_line(
                        &branch.position,
                        &format!("if ({})", expr(&branch.condition)),
                    );
                    self.block(&branch.body, text);
                }
                if let Some(body) = otherwise {
                    *text += " else ";
                    self.block(body, text);
                }
            }
            StatementKind::For { unroll, start, condition, step, body } => {
                let (condition, step) =
                    (test(condition.as_ref()), step.as_ref().map(expr).unwrap_or_default());
                *text += "{";
                self.statements(start, text);
                *text += &line(&format!("{}for (; {condition}; {step})", self.pragma(*unroll)));
                self.block(body, text);
                *text += "}";
            }
            StatementKind::While { unroll, condition, body } => {
                *text +=
                    &line(&format!("{}while ({})", self.pragma(*unroll), test(Some(condition))));
                self.block(body, text);
            }
            StatementKind::DoWhile { unroll, body, condition } => {
                *text += &line(&(self.pragma(*unroll) + "do"));
                self.block(body, text);
                *text += &line(&format!("while ({});", test(Some(condition))));
            }
            StatementKind::Switch { subject, body } => {
                *text += &line(&format!("switch ({}) {{", expr(subject)));
                self.statements(body, text);
                *text += "}";
            }
            StatementKind::Case(Some(label)) => *text += &format!("case {}:;", expr(label)),
            StatementKind::Case(None) => *text += "default:;",
            StatementKind::Break => *text += &line("break;"),
            StatementKind::Continue => *text += &line("continue;"),
            StatementKind::Return(Some(value)) => {
                *text += &line(&format!("return {};", expr(value)))
            }
            StatementKind::Return(None) => *text += &line("return;"),
        }
    }

    /// The line that goes before a loop, if any.
    fn pragma(&self, unroll: Option<Unroll>) -> String {
        match unroll.filter(|_| self.syntax.keeps_unroll_pragmas) {
            Some(Unroll { count: Some(count) }) => format!("{UNROLL} {count}\n"),
            Some(Unroll { count: None }) => format!("{UNROLL} \n"),
            None => String::new(),
        }
    }
}
