	.file "prog.s"
	.include "macros.s"

	.text
	.globl _start
	func _start
	mov w0, #2
	bl select
	mov w19, w0
	mov w0, #-1
	bl other
	add w0, w0, w19
	sub w0, w0, #32
	mov w8, #93		// exit
	svc #0
	brk #0
	endfunc _start

	.globl select
	func select
	cmp w0, #2
	b.hi .Ldefault
	adr x1, .Ltable
	ldrsw x2, [x1, w0, uxtw #2]
	add x1, x1, x2
	br x1
.Ltable:
	.word .Lzero - .Ltable, .Lone - .Ltable, select.cold - .Ltable
.Lzero:	ldr w0, .Lliteral
	ret
// A constant with the bit pattern of a branch into other.cold.
.Lliteral:
	.word 0x14000000 + (.Lother_inside - .) / 4
.Lone:	mov w0, #20
.Lreturn:
	ret
.Ldefault:
	mov w0, #0
	ret
	endfunc select

	.globl other
	func other
	tbnz w0, #31, other.cold
.Lother_resume:
	add w0, w0, #1
	ret
	endfunc other

	func select.cold
	mov w0, #30
	b .Lreturn
	endfunc select.cold

	func other.cold
	neg w0, w0
.Lother_inside:
	and w0, w0, #0xff
	b .Lother_resume
	endfunc other.cold
