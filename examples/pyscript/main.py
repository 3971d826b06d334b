"""A page written in Python. The agent is the same one that a native program gets."""

from pyscript import document, when

from clientagent import AbortController, AbortError, AgentError, create_agent

agent = create_agent(instructions="Rewrite the user's draft. Answer with the new text only.")
element = document.getElementById
running = AbortController()


@when("click", "#rewrite")
async def rewrite(event):
    global running
    if not agent.is_ready():
        agent.open_config_panel()
        return
    running = AbortController()
    element("result").textContent = element("problem").textContent = ""
    show_running(True)
    try:
        tone = f"The tone to use: {element('tone').value}."
        draft = element("draft").value
        async for chunk in agent.stream(draft, instructions=tone, signal=running.signal):
            element("result").append(chunk.text)
    except AbortError:
        pass
    except AgentError as error:
        element("problem").textContent = str(error)
    finally:
        show_running(False)


@when("click", "#stop")
def stop(event):
    running.abort()


@when("click", "#settings")
def open_settings(event):
    agent.open_config_panel()


def show_running(yes):
    element("rewrite").hidden, element("stop").hidden = yes, not yes
    element("stop" if yes else "rewrite").focus()


element("rewrite").textContent = "Rewrite"
element("rewrite").disabled = element("settings").disabled = False
