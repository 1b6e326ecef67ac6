	.file "prog.s"
	.include "macros.s"

	.text
# bump(counter, shared): skips the lock prefix when the counter is private.
	.globl bump
	func bump
	test %esi, %esi
	je 1f
	lock
1:	incl (%rdi)
	ret
	endfunc bump

# Sets a default argument and falls through into the next function.
	.globl add_one
	func add_one
	mov $1, %esi
	endfunc add_one

	.globl add_any
	func add_any
	mov %edi, %eax
.Lshared_tail:
	add %esi, %eax
	ret
	endfunc add_any

# Reuses the tail of add_any; neither function has a frame.
	.globl add_negated
	func add_negated
	mov %edi, %eax
	neg %eax
	jmp .Lshared_tail
	endfunc add_negated
