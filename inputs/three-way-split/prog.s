	.file "prog.s"
	.include "macros.s"

# route(first, second, third): the table address is computed once, in the hot
# part, and all three parts dispatch through it.
	.text
	.globl route
	func route
	lea .Ltable(%rip), %r8
	xor %eax, %eax
	cmp $3, %edi
	ja .Ldone
	mov %edi, %edi
	movslq (%r8,%rdi,4), %rcx
	add %r8, %rcx
	jmp *%rcx
.Lhot_case:
	add $1, %eax
.Ldone:
	ret
	endfunc route

	.section .text.warm, "ax"
	func route.warm
	add $10, %eax
	mov %esi, %edi
	xor %esi, %esi
	cmp $3, %edi
	ja .Lcold_default
	movslq (%r8,%rdi,4), %rcx
	add %r8, %rcx
	jmp *%rcx
.Lwarm_tail:
	add $1000, %eax
	jmp .Ldone
	endfunc route.warm

	.section .text.unlikely, "ax"
	func route.cold
	add $100, %eax
	mov %edx, %edi
	xor %edx, %edx
	cmp $3, %edi
	ja .Lwarm_tail
	movslq (%r8,%rdi,4), %rcx
	add %r8, %rcx
	jmp *%rcx
.Lcold_default:
	neg %eax
	jmp .Ldone
	endfunc route.cold

	.section .rodata
	.p2align 2
.Ltable:
	.long .Lhot_case - .Ltable, route.warm - .Ltable
	.long route.cold - .Ltable, .Lwarm_tail - .Ltable
