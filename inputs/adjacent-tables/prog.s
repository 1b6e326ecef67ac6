	.file "prog.s"
	.include "macros.s"

	.text
# No range check: the caller promises an index below 3.
	.globl unchecked
	func unchecked
	mov %edi, %edi
	jmp *.Lfirst(,%rdi,8)
.La0:	mov $1, %eax
	ret
.La1:	mov $2, %eax
	ret
.La2:	mov $3, %eax
	ret
	endfunc unchecked

	.globl masked
	func masked
	and $3, %edi
	jmp *.Lsecond(,%rdi,8)
.Lb0:	mov $10, %eax
	ret
.Lb1:	mov $20, %eax
	ret
.Lb2:	mov $30, %eax
	ret
.Lb3:	mov $40, %eax
	ret
	endfunc masked

	func on_open
	mov $100, %eax
	ret
	endfunc on_open

	func on_close
	mov $200, %eax
	ret
	endfunc on_close

# A range-checked tail call through an array of function pointers.
	.globl forward
	func forward
	cmp $2, %edi
	ja 1f
	mov %edi, %edi
	jmp *.Lhandlers(,%rdi,8)
1:	xor %eax, %eax
	ret
	endfunc forward

	.section .rodata
	.p2align 3
.Lfirst:	.quad .La0, .La1, .La2
.Lsecond:	.quad .Lb0, .Lb1, .Lb2, .Lb3
.Lhandlers:	.quad on_open, masked, on_close
