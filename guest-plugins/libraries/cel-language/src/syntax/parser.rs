//! CEL's grammar, by recursive descent.

use super::lexer::{Token, tokens};
use super::tree::{Form, Syntax};
use crate::error::{Result, Span, fail_at};
use crate::{Arena, Error, MAX_DEPTH, Value};

type Parsed<'a> = Result<&'a Syntax<'a>>;

pub fn parse<'a>(source: &'a str, arena: &'a Arena) -> Parsed<'a> {
    let mut parser = Parser { tokens: tokens(source, arena)?, position: 0, depth: 0, arena };
    if let Token::End = parser.peek() {
        return Err(Error::new("the expression is empty"));
    }
    let tree = parser.expression()?;
    match parser.peek() {
        Token::End => Ok(tree),
        _ => Err(parser.unexpected("an operator")),
    }
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, Span)>,
    /// The index of the next token. It never moves past `Token::End`.
    position: usize,
    depth: usize,
    arena: &'a Arena,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.position].0
    }

    /// Where the next token starts.
    fn offset(&self) -> u16 {
        self.tokens[self.position].1.start
    }

    fn take(&mut self, wanted: &str) -> bool {
        let found = matches!(self.peek(), Token::Symbol(symbol) if symbol == wanted);
        self.position += usize::from(found);
        found
    }

    #[inline(never)]
    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    /// An error at the next token, which quotes a few tokens before it too.
    #[inline(never)]
    fn unexpected(&self, wanted: &str) -> Error {
        let (token, span) = self.tokens[self.position];
        let remark = match token {
            Token::End => ", but the expression ends",
            Token::Word("and" | "AND") => "; did you mean `&&`?",
            Token::Word("or" | "OR") => "; did you mean `||`?",
            Token::Word("not") => "; write `!(a in b)`",
            _ => "",
        };
        let start = self.tokens[self.position.saturating_sub(4)].1.start;
        Error::new(format!("expected {wanted}{remark}")).at(Span { start, ..span })
    }

    /// Makes a node that reaches from `start` to the last token taken.
    #[inline(never)]
    fn node(&self, form: Form<'a>, children: &[&'a Syntax<'a>], start: u16, focus: u16) -> Parsed<'a> {
        let span = Span { start, focus, end: self.tokens[self.position - 1].1.end };
        let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
        if height > MAX_DEPTH {
            return Err(too_deep(span));
        }
        Ok(self.arena.alloc(Syntax { form, children: self.arena.alloc_slice_copy(children), span, height }))
    }

    fn expression(&mut self) -> Parsed<'a> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep(self.tokens[self.position].1));
        }
        self.depth += 1;
        let start = self.offset();
        let mut tree = self.binary(0)?;
        let focus = self.offset();
        if self.take("?") {
            let then = self.binary(0)?;
            self.expect(":")?;
            let otherwise = self.expression()?;
            tree = self.node(Form::Conditional, &[tree, then, otherwise], start, focus)?;
        }
        self.depth -= 1;
        Ok(tree)
    }

    /// The next token and its precedence, if it is a binary operator.
    fn operator(&self) -> Option<(&'a str, u8)> {
        let (Token::Symbol(name) | Token::Word(name)) = self.peek() else { return None };
        let precedence = match name {
            "||" => 1,
            "&&" => 2,
            "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" => 3,
            "+" | "-" => 4,
            "*" | "/" | "%" => 5,
            _ => return None,
        };
        Some((name, precedence))
    }

    /// Operands joined by operators whose precedence is above `floor`.
    fn binary(&mut self, floor: u8) -> Parsed<'a> {
        let start = self.offset();
        let mut left = self.unary()?;
        while let Some((name, precedence)) = self.operator().filter(|operator| operator.1 > floor) {
            let focus = self.offset();
            let form = match name {
                "||" => Form::Or,
                "&&" => Form::And,
                _ => Form::Call(name),
            };
            self.position += 1;
            let mut operands = vec![left, self.operand(precedence)?];
            while matches!(form, Form::And | Form::Or) && self.take(name) {
                operands.push(self.operand(precedence)?);
            }
            left = self.node(form, &operands, start, focus)?;
        }
        Ok(left)
    }

    /// The right side of an operator. It is a level deeper in the tree, and on the stack.
    fn operand(&mut self, precedence: u8) -> Parsed<'a> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep(self.tokens[self.position].1));
        }
        self.depth += 1;
        let operand = self.binary(precedence);
        self.depth -= 1;
        operand
    }

    fn unary(&mut self) -> Parsed<'a> {
        let start = self.offset();
        let Token::Symbol(symbol @ ("!" | "-")) = self.peek() else { return self.member() };
        let mut count = 0;
        while !self.at_negative_integer() && self.take(symbol) {
            count += 1;
        }
        let operand = self.member()?;
        if count % 2 == 0 { Ok(operand) } else { self.node(Form::Call(symbol), &[operand], start, start) }
    }

    /// The sign is part of the literal, since the least `int` has no positive counterpart.
    fn at_negative_integer(&self) -> bool {
        matches!(self.tokens[self.position..], [(Token::Symbol("-"), _), (Token::Magnitude(_), _), ..])
    }

    /// A primary expression, with the fields, indexes and methods that follow it.
    fn member(&mut self) -> Parsed<'a> {
        let start = self.offset();
        let mut tree = self.primary()?;
        loop {
            let bracket = self.offset();
            if self.take("[") {
                let optional = self.take("?");
                let index = self.expression()?;
                self.expect("]")?;
                tree = self.node(Form::Index { optional }, &[tree, index], start, bracket)?;
            } else if self.take(".") {
                let optional = self.take("?");
                let focus = self.offset();
                let (Token::Word(name) | Token::QuotedWord(name)) = self.peek() else {
                    return Err(self.unexpected("the name of a field"));
                };
                self.position += 1;
                tree = if !optional && self.take("(") {
                    let children = self.arguments(vec![tree])?;
                    self.node(Form::Method(name), &children, start, focus)?
                } else {
                    self.node(Form::Field { name, optional }, &[tree], start, focus)?
                };
            } else {
                return Ok(tree);
            }
        }
    }

    /// Appends the arguments after an opening parenthesis.
    fn arguments(&mut self, mut children: Vec<&'a Syntax<'a>>) -> Result<Vec<&'a Syntax<'a>>> {
        if !self.take(")") {
            children.push(self.expression()?);
            while self.take(",") {
                children.push(self.expression()?);
            }
            self.expect(")")?;
        }
        Ok(children)
    }

    fn primary(&mut self) -> Parsed<'a> {
        let start = self.offset();
        if self.take("(") {
            let inner = self.expression()?;
            self.expect(")")?;
            return Ok(inner);
        }
        let (form, children) = if self.take("[") {
            (Form::List, self.items("]")?)
        } else if self.take("{") {
            (Form::Map, self.items("}")?)
        } else {
            match self.leaf()? {
                Form::Name(name) if self.take("(") => (Form::Call(name), self.arguments(Vec::new())?),
                leaf => (leaf, Vec::new()),
            }
        };
        self.node(form, &children, start, start)
    }

    #[inline(never)]
    fn leaf(&mut self) -> Result<Form<'a>> {
        let is_negative = self.at_negative_integer() && self.take("-");
        let (token, span) = self.tokens[self.position];
        let form = match token {
            Token::Magnitude(magnitude) => {
                let sign = if is_negative { -1 } else { 1 };
                let Ok(number) = i64::try_from(sign * i128::from(magnitude)) else {
                    fail_at!(span, "the number is out of range");
                };
                Form::Literal(Value::Int(number))
            }
            Token::Literal(value) => Form::Literal(value),
            Token::Word("true") => Form::Literal(Value::Bool(true)),
            Token::Word("false") => Form::Literal(Value::Bool(false)),
            Token::Word("null") => Form::Literal(Value::Null),
            Token::Word(name) if name != "in" => Form::Name(name),
            _ => return Err(self.unexpected("a value")),
        };
        self.position += 1;
        Ok(form)
    }

    /// The items of a list, or the keys and values of a map, up to the closing bracket.
    fn items(&mut self, closing: &str) -> Result<Vec<&'a Syntax<'a>>> {
        let mut children = Vec::new();
        while !self.take(closing) {
            let start = self.offset();
            let optional = self.take("?");
            if closing == "}" {
                children.push(self.expression()?);
                self.expect(":")?;
            }
            let item = self.expression()?;
            children.push(if optional { self.node(Form::IfPresent, &[item], start, start)? } else { item });
            if !self.take(",") {
                self.expect(closing)?;
                break;
            }
        }
        Ok(children)
    }
}

#[cold]
pub(crate) fn too_deep(span: Span) -> Error {
    Error::new(format!("the expression is nested more than {MAX_DEPTH} deep")).at(span)
}
