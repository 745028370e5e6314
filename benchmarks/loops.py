"""A small GAN and a DQN, written as ordinary loops: plain PyTorch, `torch.compile` and `netlet.compile`.

python benchmarks/loops.py [--only eager,netlet] [--threads 1]
"""

import argparse
import copy
import time
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F

import netlet


def perceptron(*widths, activation):
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def gan(decorate):
    """Learns a ring of points. One turn of the loop draws a batch, and trains the discriminator and the generator."""
    generator = perceptron(8, 64, 64, 2, activation=nn.ReLU)
    discriminator = perceptron(2, 64, 64, 1, activation=lambda: nn.LeakyReLU(0.2))
    optimizers = [torch.optim.Adam(net.parameters(), 1e-3, betas=(0.5, 0.999)) for net in (discriminator, generator)]
    batches = F.normalize(torch.randn(200, 64, 2), dim=2)

    def loss_of(points, label):
        logits = discriminator(points)
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))

    @decorate
    def step(real):
        fake = generator(torch.randn(len(real), 8)).detach()
        discriminator_loss = loss_of(real, 1.0) + loss_of(fake, 0.0)
        optimizers[0].zero_grad()
        discriminator_loss.backward()
        optimizers[0].step()
        # Drawn anew, since torch.compile cannot take a second backward pass through the first draw's graph.
        generator_loss = loss_of(generator(torch.randn(len(real), 8)), 1.0)
        optimizers[1].zero_grad()
        generator_loss.backward()
        optimizers[1].step()
        return discriminator_loss.detach(), generator_loss.detach()

    def turn(number):
        step(batches[number % len(batches)])

    def result():
        return f"radius {generator(torch.randn(2000, 8)).norm(dim=1).mean():.2f} (should be 1)"

    return turn, result


def dqn(decorate, batch=128):
    """A network for CartPole. One turn samples the replay memory, learns, and moves the target."""
    values = perceptron(4, 120, 84, 2, activation=nn.ReLU)
    target, optimizer = copy.deepcopy(values), torch.optim.Adam(values.parameters(), 2.5e-4)
    seen, actions, after = torch.randn(10_000, 4), torch.randint(2, (10_000, 1)), torch.randn(10_000, 4)
    rewards, ended = torch.ones(10_000), (torch.rand(10_000) < 0.5).float()

    @decorate
    def step(rows):
        with torch.no_grad():
            goal = rewards[rows] + 0.99 * (1 - ended[rows]) * target(after[rows]).max(1).values
        loss = F.smooth_l1_loss(values(seen[rows]).gather(1, actions[rows]).squeeze(1), goal)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(values.parameters(), 10)
        optimizer.step()
        with torch.no_grad():
            for old, new in zip(target.parameters(), values.parameters(), strict=True):
                old.lerp_(new, 0.01)
        return loss.detach()

    def turn(_):
        step(torch.randint(10_000, (batch,)))

    def result():
        return f"mean value {values(seen).mean():.2f} (should near 2)"

    return turn, result


def dqn32(decorate):
    return dqn(decorate, 32)


def bare(decorate):
    """The GAN's networks and optimizers at a width of 1, so that nearly all that is left is the cost of a call."""
    nets = [perceptron(1, 1, 1, 1, activation=nn.ReLU) for _ in range(2)]
    optimizers, x = [torch.optim.Adam(net.parameters()) for net in nets], torch.ones(1, 1)

    @decorate
    def step(x):
        losses = [net(x + torch.randn(1, 1)).sum() for net in nets]
        for optimizer, loss in zip(optimizers, losses, strict=True):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return losses[0].detach(), losses[1].detach()

    return lambda _: step(x), str


CONTENDERS = {"eager": lambda step: step, "compile": torch.compile, "netlet": netlet.compile(engine="native")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(CONTENDERS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    clock = time.process_time if options.cpu_time else time.perf_counter
    torch.optim.SGD([torch.zeros(1)])  # PyTorch's own imports
    for program in (gan, dqn32, dqn, bare):
        for name in options.only.split(","):
            if program is bare and name == "compile":
                continue
            torch.manual_seed(0)
            (turn, result), began = program(CONTENDERS[name]), clock()
            for number in range(5):
                turn(number)
            start_up, times = clock() - began, []
            for _ in range(5):
                began = clock()
                for number in range(400):
                    turn(number)
                times.append((clock() - began) / 400)
            print(
                f"{program.__name__:6}{name:8}{min(times) * 1e6:8.1f} µs a turn, {start_up:5.2f} s to start; {result()}"
            )


if __name__ == "__main__":
    main()
